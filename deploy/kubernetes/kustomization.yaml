apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  # Where you pushed the image that deploy/Dockerfile builds.
  - {name: gatecap, newName: registry.example.com/gatecap, newTag: 0.2.0}
