//! From a pod's spec to Docker's arguments and files, by the rules that a kubelet follows. What it does not know is a panic.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Kubelet;
use crate::eventually_some;

type Variables = BTreeMap<String, String>;

pub(super) struct Translator<'a> {
    pub(super) kubelet: &'a Kubelet,
    pub(super) pod: &'a Value,
    pub(super) ip: Ipv4Addr,
}

pub(super) fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

impl Translator<'_> {
    /// What follows `docker run` and the options that place a container.
    pub(super) fn arguments(&self, container: &Value) -> Vec<String> {
        let (own, shared) = (&container["securityContext"], &self.pod["spec"]["securityContext"]);
        let id = |key| own[key].as_u64().or(shared[key].as_u64());
        let mut words =
            Vec::from_iter(id("runAsUser").map(|user| format!("--user={user}:{}", id("runAsGroup").unwrap_or(0))));
        words.extend(shared["fsGroup"].as_u64().map(|group| format!("--group-add={group}")));
        for verb in ["add", "drop"] {
            words.extend(items(&own["capabilities"][verb]).map(|name| format!("--cap-{verb}={}", text(name))));
        }
        words.extend((own["readOnlyRootFilesystem"] == true).then(|| "--read-only".into()));
        words.extend((own["allowPrivilegeEscalation"] == false).then(|| "--security-opt=no-new-privileges".into()));
        for mount in items(&container["volumeMounts"]) {
            let (folder, access) =
                (self.folder_of(&mount["name"]), if mount["readOnly"] == true { "ro" } else { "rw" });
            words.push(format!("--volume={}:{}:{access}", folder.display(), text(&mount["mountPath"])));
        }
        words.push(format!("--volume={}:/etc/resolv.conf:ro", self.own_path("resolv.conf").display()));

        let variables = self.variables(container);
        words.extend(variables.iter().map(|(name, value)| format!("--env={name}={value}")));
        let mut command =
            items(&container["command"]).chain(items(&container["args"])).map(|it| expand(text(it), &variables));
        words.extend([
            format!("--entrypoint={}", command.next().expect("it has a command")),
            text(&container["image"]).into(),
        ]);
        words.into_iter().chain(command).collect()
    }

    fn variables(&self, container: &Value) -> Variables {
        let mut variables = Variables::from([
            ("KUBERNETES_SERVICE_HOST".into(), self.kubelet.kubernetes.address.ip().to_string()),
            ("KUBERNETES_SERVICE_PORT".into(), self.kubelet.kubernetes.address.port().to_string()),
        ]);
        for service in self.kubelet.kubernetes.list(&self.path("services")) {
            let name = text(&service["metadata"]["name"]).to_uppercase().replace('-', "_");
            if self.pod["spec"]["enableServiceLinks"] == true && service["spec"]["clusterIP"] != "None" {
                variables.entry(format!("{name}_SERVICE_HOST")).or_insert(text(&service["spec"]["clusterIP"]).into());
            }
        }
        for variable in items(&container["env"]) {
            let value = match (&variable["valueFrom"]["fieldRef"], &variable["valueFrom"]["configMapKeyRef"]) {
                (Value::Null, Value::Null) => expand(text(&variable["value"]), &variables),
                (field, Value::Null) => self.field(field),
                (_, key) => {
                    self.stored("configmaps", &key["name"], &json!([{"key": key["key"], "path": ""}])).remove(0).1
                }
            };
            variables.insert(text(&variable["name"]).into(), value);
        }
        variables
    }

    /// Fills the volumes, waiting for a Secret or ConfigMap that is not there yet.
    pub(super) fn mount_volumes(&self) {
        let group = self.pod["spec"]["securityContext"]["fsGroup"].as_u64().map(|group| group as u32);
        let grant = |path: &PathBuf, mode: u64| {
            chown(path, None, group).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode as u32)))
        };
        for volume in items(&self.pod["spec"]["volumes"]) {
            let (kind, source) =
                volume.as_object().and_then(|it| it.iter().find(|(key, _)| *key != "name")).expect("it has a kind");
            let (mode, files) = match kind.as_str() {
                "emptyDir" => (0o777, Vec::new()),
                "persistentVolumeClaim" => (0o770, Vec::new()),
                "projected" => (0o755, items(&source["sources"]).flat_map(|source| self.files(source)).collect()),
                _ => (0o755, self.files(volume)),
            };
            let folder = self.folder_of(&volume["name"]);
            fs::create_dir_all(&folder).and_then(|()| grant(&folder, mode)).expect("the site is writable");
            for (name, contents) in files {
                let (file, mode) =
                    (folder.join(name), source["defaultMode"].as_u64().expect("the API server gives one"));
                fs::write(&file, contents).and_then(|()| grant(&file, mode)).expect("the site is writable");
            }
        }
        let (namespace, server) = (text(&self.pod["metadata"]["namespace"]), self.kubelet.network.address(1));
        let search = format!("search {namespace}.svc.cluster.local svc.cluster.local cluster.local");
        fs::write(self.own_path("resolv.conf"), format!("{search}\nnameserver {server}\noptions ndots:5\n"))
            .expect("it is writable");
    }

    fn files(&self, source: &Value) -> Vec<(String, String)> {
        if let Some(secret) = source.get("secret") {
            let decode = |encoded: String| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok();
            let files = self.stored("secrets", &secret["secretName"], &secret["items"]).into_iter();
            files.map(|(name, encoded)| (name, decode(encoded).expect("it is text"))).collect()
        } else if let Some(map) = source.get("configMap") {
            self.stored("configmaps", &map["name"], &map["items"])
        } else if let Some(fields) = source.get("downwardAPI") {
            items(&fields["items"]).map(|item| (text(&item["path"]).into(), self.field(&item["fieldRef"]))).collect()
        } else {
            let wanted =
                source.get("serviceAccountToken").unwrap_or_else(|| panic!("this volume is not known: {source}"));
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": self.pod["metadata"]["name"]});
            let audiences = Vec::from_iter(wanted.get("audience"));
            let spec = json!({"audiences": audiences, "expirationSeconds": wanted["expirationSeconds"], "boundObjectRef": pod});
            let account =
                self.path(&format!("serviceaccounts/{}/token", text(&self.pod["spec"]["serviceAccountName"])));
            let made = self.kubelet.kubernetes.post(&account, json!({"spec": spec}));
            vec![(text(&wanted["path"]).into(), text(&made["status"]["token"]).into())]
        }
    }

    /// The data of a Secret or ConfigMap: those of `chosen` under their paths, or else all.
    fn stored(&self, resource: &str, name: &Value, chosen: &Value) -> Vec<(String, String)> {
        let path = self.path(&format!("{resource}/{}", text(name)));
        eventually_some(&path, || {
            let data: Variables = serde_json::from_value(self.kubelet.kubernetes.get(&path)?["data"].take()).ok()?;
            match chosen {
                Value::Null => Some(data.into_iter().collect()),
                _ => items(chosen)
                    .map(|it| Some((text(&it["path"]).into(), data.get(text(&it["key"]))?.clone())))
                    .collect(),
            }
        })
    }

    fn field(&self, reference: &Value) -> String {
        let (path, metadata) = (text(&reference["fieldPath"]), &self.pod["metadata"]);
        match path.strip_prefix("metadata.annotations['") {
            Some(rest) => text(&metadata["annotations"][rest.trim_end_matches("']")]).into(),
            None if path == "status.podIP" => self.ip.to_string(),
            None => text(&metadata[path.trim_start_matches("metadata.")]).into(),
        }
    }

    fn folder_of(&self, name: &Value) -> PathBuf {
        let volume =
            items(&self.pod["spec"]["volumes"]).find(|volume| volume["name"] == *name).expect("the pod has it");
        match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => self.kubelet.site.path(claim),
            None => self.own_path(text(name)),
        }
    }

    fn own_path(&self, name: &str) -> PathBuf {
        self.kubelet.site.path(&format!("{}-{name}", self.ip))
    }

    /// That of something in the pod's namespace.
    pub(super) fn path(&self, end: &str) -> String {
        format!("/api/v1/namespaces/{}/{end}", text(&self.pod["metadata"]["namespace"]))
    }
}

fn expand(text: &str, variables: &Variables) -> String {
    variables.iter().fold(text.into(), |text: String, (name, value)| text.replace(&format!("$({name})"), value))
}
