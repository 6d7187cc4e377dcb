//! Finds the programs that tests run.

use std::env;
use std::path::PathBuf;

/// The `server`, `dataplane` or `injector` binary: in `LEGATION_BIN`, or else built beside the running test.
pub fn binary(name: &str) -> PathBuf {
    let folder = env::var_os("LEGATION_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let test = env::current_exe().expect("the test knows its path");
        test.ancestors().nth(2).expect("tests are built in target/<profile>/deps").into()
    });
    let path = folder.join(name);
    assert!(path.is_file(), "{} is missing: run the tests with e2e/run, which builds it", path.display());
    path
}

/// A file or folder under `examples`.
pub fn example(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name("examples").join(path)
}

/// Envoy, from `ENVOY_BIN`.
pub fn envoy() -> PathBuf {
    peer("ENVOY_BIN", "e2e/run")
}

/// A static BusyBox, from `BUSYBOX_BIN`.
pub fn busybox() -> PathBuf {
    peer("BUSYBOX_BIN", "e2e/run --all")
}

/// Chromium, from `CHROMIUM_BIN`.
pub(crate) fn chromium() -> PathBuf {
    peer("CHROMIUM_BIN", "e2e/run --all")
}

/// A Python that has grpcio-health-checking, from `GRPC_PYTHON`.
pub fn grpc_python() -> PathBuf {
    peer("GRPC_PYTHON", "e2e/run --all")
}

/// grpcurl, from `GRPCURL_BIN`.
pub fn grpcurl() -> PathBuf {
    peer("GRPCURL_BIN", "e2e/run --all")
}

/// Consul, from `CONSUL_BIN`.
pub fn consul() -> PathBuf {
    peer("CONSUL_BIN", "e2e/run --all")
}

/// Prometheus, from `PROMETHEUS_BIN`.
pub fn prometheus() -> PathBuf {
    peer("PROMETHEUS_BIN", "e2e/run --all")
}

/// Prometheus's promtool, from `PROMTOOL_BIN`.
pub fn promtool() -> PathBuf {
    peer("PROMTOOL_BIN", "e2e/run --all")
}

/// etcd, from `ETCD_BIN`.
pub fn etcd() -> PathBuf {
    peer("ETCD_BIN", "e2e/run --all")
}

/// Kubernetes's API server, from `KUBE_APISERVER_BIN`.
pub fn kube_apiserver() -> PathBuf {
    peer("KUBE_APISERVER_BIN", "e2e/run --all")
}

/// Its controller manager, from `KUBE_CONTROLLER_MANAGER_BIN`.
pub(crate) fn kube_controller_manager() -> PathBuf {
    peer("KUBE_CONTROLLER_MANAGER_BIN", "e2e/run --all")
}

/// kubectl, from `KUBECTL_BIN`.
pub(crate) fn kubectl() -> PathBuf {
    peer("KUBECTL_BIN", "e2e/run --all")
}

/// Helm, from `HELM_BIN`.
pub(crate) fn helm() -> PathBuf {
    peer("HELM_BIN", "e2e/run --all")
}

/// oidc-provider-mock, from `OIDC_PROVIDER_BIN`.
pub fn oidc_provider() -> PathBuf {
    peer("OIDC_PROVIDER_BIN", "e2e/run --all")
}

/// HAProxy, from `HAPROXY_BIN`.
pub fn haproxy() -> PathBuf {
    peer("HAPROXY_BIN", "e2e/run --all")
}

/// nginx, from `NGINX_BIN`.
pub fn nginx() -> PathBuf {
    peer("NGINX_BIN", "e2e/run --all")
}

/// Vault, from `VAULT_BIN`.
pub fn vault() -> PathBuf {
    peer("VAULT_BIN", "e2e/run --all")
}

/// Unbound, from `UNBOUND_BIN`.
pub fn unbound() -> PathBuf {
    peer("UNBOUND_BIN", "e2e/run --all")
}

fn peer(variable: &str, installer: &str) -> PathBuf {
    let path = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_file());
    path.unwrap_or_else(|| panic!("{variable} names no program: set it, or run {installer}, which installs one"))
}
