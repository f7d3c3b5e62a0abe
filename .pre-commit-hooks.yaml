- id: quorate
  name: quorate
  description: Checks Kubernetes manifests for what an upgrade would break. It requires quorate on the PATH.
  entry: quorate check -f .
  language: system
  pass_filenames: false
  files: '\.(ya?ml|json|env|conf|service|tpl)\b|/kubelet$|Kustomization$'
