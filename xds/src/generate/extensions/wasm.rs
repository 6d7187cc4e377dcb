//! Envoy's filters for WebAssembly plugins.

use envoy_types::pb::envoy::config::core::v3::{
    AsyncDataSource, BackoffStrategy, DataSource, HttpUri, RemoteDataSource, RetryPolicy, async_data_source::Specifier,
    data_source, http_uri::HttpUpstreamType,
};
use envoy_types::pb::envoy::extensions::filters::{http, network};
use envoy_types::pb::envoy::extensions::wasm::v3::{
    EnvironmentVariables, FailurePolicy, PluginConfig, VmConfig, plugin_config::Vm,
};
use envoy_types::pb::google::protobuf::{Any, StringValue, UInt32Value};
use envoy_types::util::pack_any;
use legation_resources::mesh::extensions::{Download, Wasm, WasmCode};

use crate::Base;
use crate::generate::parts;

pub(super) fn filter(proxy: &Base, wasm: &Wasm, required: bool) -> Result<Any, String> {
    let pack = |plugin, vm| {
        let config = Some(PluginConfig { vm: Some(Vm::VmConfig(vm)), ..plugin });
        if wasm.is_http {
            pack_any(http::wasm::v3::Wasm { config })
        } else {
            pack_any(network::wasm::v3::Wasm { config })
        }
    };
    let plugin = PluginConfig {
        name: wasm.name.clone(),
        root_id: wasm.root_id.clone(),
        configuration: text(&wasm.configuration),
        failure_policy: if required { FailurePolicy::FailClosed } else { FailurePolicy::FailOpen }.into(),
        ..Default::default()
    };
    let host_env_keys = wasm.vm.host_variables.clone();
    let vm = VmConfig {
        vm_id: wasm.vm.id.clone(),
        runtime: format!("envoy.wasm.runtime.{}", wasm.vm.runtime),
        code: Some(AsyncDataSource { specifier: Some(code(proxy, &wasm.vm.code)?) }),
        configuration: text(&wasm.vm.configuration),
        environment_variables: Some(EnvironmentVariables { host_env_keys, ..Default::default() }),
        ..Default::default()
    };
    let mut filter = pack(plugin, vm);
    // A map of several would encode in a random order. Encoded messages that follow each other are read as one.
    for (name, value) in wasm.vm.variables.clone() {
        let one = EnvironmentVariables { key_values: [(name, value)].into(), ..Default::default() };
        let vm = VmConfig { environment_variables: Some(one), ..Default::default() };
        filter.value.extend(pack(PluginConfig::default(), vm).value);
    }
    Ok(filter)
}

fn text(text: &str) -> Option<Any> {
    (!text.is_empty()).then(|| pack_any(StringValue { value: text.into() }))
}

fn code(proxy: &Base, code: &WasmCode) -> Result<Specifier, String> {
    Ok(match code {
        WasmCode::File(path) => {
            let specifier = Some(data_source::Specifier::Filename(path.clone()));
            Specifier::Local(DataSource { specifier, ..Default::default() })
        }
        WasmCode::Remote(download) => {
            Specifier::Remote(remote(download, super::upstream(proxy, &download.upstream)?.0))
        }
    })
}

fn remote(download: &Download, cluster: String) -> RemoteDataSource {
    let retry_back_off = download.back_off.map(|(base, max)| BackoffStrategy {
        base_interval: Some(parts::duration(base)),
        max_interval: Some(parts::duration(max)),
    });
    let num_retries = download.retries.map(|value| UInt32Value { value });
    RemoteDataSource {
        http_uri: Some(HttpUri {
            uri: download.url.clone(),
            timeout: Some(parts::duration(download.timeout)),
            http_upstream_type: Some(HttpUpstreamType::Cluster(cluster)),
        }),
        sha256: download.sha256.clone(),
        retry_policy: Some(RetryPolicy { retry_back_off, num_retries, ..Default::default() }),
    }
}
