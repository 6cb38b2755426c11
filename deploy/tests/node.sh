#!/bin/bash
# A Kubernetes of one node, as the first process of a container that has no network.
# /tools has the programs and /state is a volume. $1 is the sandbox's image.
set -euo pipefail
address=10.244.0.1

# A kubelet tunes the kernel, which is the host's. So /proc/sys and /sys stay read-only, except for the
# container's own network settings and cgroups.
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
findmnt --types cgroup,cgroup2 --list --noheadings --output TARGET | xargs -n 1 mount -o remount,bind,rw
# It insists on these settings, and gets plain files to write them to.
for setting in kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes} vm/{overcommit_memory,panic_on_oom}; do
    cat /proc/sys/$setting >/run/${setting##*/}
    mount --bind /run/${setting##*/} /proc/sys/$setting
done
mount --make-rshared /
ln -s /dev/null /dev/kmsg
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    # In version 2, a cgroup has either processes or children.
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    sed -E 's/\w+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add $address/24 dev cni0
ip link set cni0 up
ip route add default dev cni0

cd /state
mkdir -p cni logs
cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
root = "/state/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/state/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: /state/tls.crt}}
clusterDNS: [$address]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
oomScoreAdj: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
END
cat >Corefile <<END
cluster.local {
    kubernetes {
        kubeconfig $KUBECONFIG node
    }
}
. {
    template ANY ANY {
        rcode NXDOMAIN
    }
}
END

# One certificate is the authority, the API server and every caller.
openssl req -x509 -newkey rsa:2048 -noenc -keyout tls.key -out tls.crt -subj /O=system:masters/CN=admin \
    -addext subjectAltName=IP:$address 2>/dev/null
kubectl config set-cluster node --server=https://$address:6443 --certificate-authority=tls.crt
kubectl config set-credentials node --client-certificate=tls.crt --client-key=tls.key
kubectl config set-context node --cluster=node --user=node --namespace=ml
kubectl config use-context node

start() { "$@" >"logs/$1" 2>&1 & }
start containerd --config containerd.toml
start etcd --data-dir etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address \
    --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --client-ca-file=tls.crt \
    --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://$address --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key
until kubectl get --raw=/readyz 2>/dev/null; do sleep 2; done
start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --root-ca-file=tls.crt
start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false
start kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.yaml --root-dir=/state/kubelet --node-ip=$address
start kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr=10.244.0.0/24 --conntrack-max-per-core=0
start coredns
wait -n || tail -n 3 logs/* | cut -c -500
