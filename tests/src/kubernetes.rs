//! A Kubernetes API server of a test's own, with no node behind it. It has a network namespace to itself.

use crate::{Finished, Process, Sandbox, kubernetes_prefix, wait_until};

pub struct ApiServer<'a> {
    sandbox: &'a Sandbox,
    server: Process,
    etcd: Process,
}

impl<'a> ApiServer<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let bin = kubernetes_prefix().join("bin").display().to_string();
        let etcd = sandbox.start(&format!("unshare --net sh -ec 'ip link set lo up; exec {bin}/etcd --data-dir etcd'"));
        etcd.wait_for("its clients", |etcd| etcd.stderr().contains("ready to serve client requests"));
        sandbox.output("openssl genrsa -out accounts.key 2048");
        sandbox.write("tokens.csv", "test,test,test,system:masters\n");
        let server = sandbox.start(&format!(
            "nsenter --net --target {} {bin}/kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates \
             --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --token-auth-file tokens.csv --allow-privileged --disable-admission-plugins ServiceAccount \
             --service-account-issuer test --service-account-key-file accounts.key \
             --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.0.0.0/24",
            etcd.pid()
        ));
        let started = Self { sandbox, server, etcd };
        let is_ready = || started.kubectl("get namespace default").status.success();
        assert!(wait_until(|| started.server.has_ended() || is_ready()) && is_ready(), "{}", started.server);
        started
    }

    pub fn kubectl(&self, args: &str) -> Finished {
        self.sandbox.run(&format!(
            "nsenter --net --target {} {} --kubeconfig /dev/null --cache-dir cache --server https://127.0.0.1:6443 \
             --certificate-authority certificates/apiserver.crt --token test {args}",
            self.etcd.pid(),
            kubernetes_prefix().join("bin/kubectl").display()
        ))
    }
}
