{{- define "feedmill.testScript" -}}
run="feedmill run examples/imagenet-train.json --data /usr/share/feedmill/samples --timeout 240"
$run -o /tmp/cluster.safetensors
feedmill status
env -u FEEDMILL_COORDINATOR $run -o /tmp/local.safetensors
cmp /tmp/cluster.safetensors /tmp/local.safetensors
echo "The cluster's tensors are the same as this pod's own."
{{- end -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "feedmill.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- $command := list "sh" "-ec" (include "feedmill.testScript" .) }}
  {{- $resources := dict "requests" (dict "cpu" "100m" "memory" "512Mi") }}
  {{- include "feedmill.clientPod" (list . (dict "name" "test" "image" (include "feedmill.image" .) "command" $command "resources" $resources)) | nindent 2 }}
