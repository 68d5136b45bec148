apiVersion: v1
kind: Service
metadata:
  name: gatecap
spec:
  selector: {app.kubernetes.io/name: gatecap}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
