# Each pod has a gateway and a Triton of its own, with one bundle between them. So a rolling update
# never pairs a gateway with another model's graphs, and Triton offers the network only metrics.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gatecap
spec:
  replicas: 2
  progressDeadlineSeconds: 1800
  strategy:
    # One pod at a time, so that an update needs no spare GPU.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: gatecap}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gatecap}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      # The gateway's drain, and then time for Triton to stop.
      terminationGracePeriodSeconds: 45
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

      initContainers:
        - name: export
          image: gatecap
          # Add --tensorrt for a faster encoder and a slower start.
          args: [export, /model, --target=gpu, --output=/repository/bundle, --overwrite]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: repository, mountPath: /repository}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}

        # A sidecar: it is up before the gateway starts, and stops only once that has drained.
        - name: triton
          restartPolicy: Always
          image: nvcr.io/nvidia/tritonserver:26.07-py3
          args:
            - tritonserver
            - --model-repository=/repository/bundle
            - --disable-auto-complete-config
            - --grpc-address=127.0.0.1
            - --http-address=127.0.0.1
            # Or it would follow the HTTP address, where nothing can scrape it.
            - --metrics-address=0.0.0.0
          ports:
            - {name: triton-metrics, containerPort: 8002}
          # Not httpGet, since the kubelet cannot reach a pod's loopback address.
          startupProbe:
            exec:
              command: [curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/ready"]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 240
          livenessProbe:
            exec:
              command: [curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/live"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: repository, mountPath: /repository, readOnly: true}
            - {name: tensorrt, mountPath: /var/cache/tensorrt}
            - {name: shm, mountPath: /dev/shm}

      containers:
        - name: gateway
          image: gatecap
          args:
            - serve
            - --model=/model
            - --triton=127.0.0.1:8001
            - --host=0.0.0.0
            # One for each core that it requests. docs/deploy.md estimates how many a GPU needs.
            - --processes=4
            - --max-queue-bytes=536870912
            # Time for the Service to stop sending requests here.
            - --drain-delay=10
          env:
            # Without a key it does not start, unless it is given --no-auth.
            - name: GATECAP_API_KEY
              valueFrom:
                secretKeyRef: {name: gatecap, key: api-key}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Ready means that a real inference has just passed through Triton.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}

      volumes:
        - {name: cache, emptyDir: {}}
        - {name: repository, emptyDir: {}}
        - {name: tensorrt, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
