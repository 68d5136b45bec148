apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gatecap
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gatecap}
