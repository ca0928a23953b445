# kubectl apply -k tools/deploy; see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runsbx

resources:
  - namespace.yaml
  - network.yaml
  - replicas.yaml
  - router.yaml

# Set newName to where you pushed the image of the Containerfile.
images:
  - {name: runsbx, newName: runsbx, newTag: 0.1.0}

# A change to one of these files restarts the pods that read it.
configMapGenerator:
  - {name: router, files: [nginx.conf]}
  - {name: policy, files: [sandbox.policy]}
