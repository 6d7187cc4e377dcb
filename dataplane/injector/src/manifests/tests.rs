use serde_json::json;

use super::*;
use crate::inject::tests::injector;

const POD: &str = r#"{metadata: {annotations: {consul.hashicorp.com/connect-inject: "true"}},
    spec: {serviceAccountName: web, containers: [{name: web}]}}"#;

fn run(text: impl AsRef<[u8]>) -> Result<Injected, String> {
    inject("app.yaml", text.as_ref(), &injector(""), false).map_err(|error| error.to_string())
}

fn sidecars(text: &str) -> usize {
    text.matches("name: legation-dataplane").count()
}

fn deployment(namespace: &str, pod: &str) -> String {
    format!("kind: Deployment\nmetadata: {{name: web, namespace: {namespace}}}\nspec:\n  template: {pod}\n")
}

#[test]
fn every_kind_of_workload_is_injected_once() {
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "Rollout"];
    let mut documents = Vec::from(kinds.map(|kind| format!("kind: {kind}\nspec:\n  template: {POD}\n")));
    documents.extend([
        format!("kind: CronJob\nspec: {{jobTemplate: {{spec: {{template: {POD}}}}}}}\n"),
        format!("kind: PodTemplate\ntemplate: {POD}\n"),
        format!("kind: List\nitems: [{{kind: Service}}, {{kind: Pod, {}]\n", &POD[1..]),
    ]);
    let once = run(documents.join("---\n")).unwrap();
    assert_eq!((sidecars(&once.text), once.warnings), (documents.len(), vec![]));
    assert_eq!(run(&once.text).unwrap().text, once.text);
}

#[test]
fn other_documents_keep_their_bytes_and_a_changed_one_its_heading() {
    let before = "# A comment.\nkind: ConfigMap\ndata:\n  z: |\n    ---\n  a: 'no'  # why\n---\n";
    let after = "--- # the last\n[ not, an,   object ]";
    let text = run(format!("{before}---\n# Source: web.yaml\n{}{after}", deployment("a", POD))).unwrap().text;
    assert!(
        text.starts_with(&format!("{before}---\n# Source: web.yaml\nkind: Deployment\n")) && text.ends_with(after),
        "{text}"
    );
}

#[test]
fn values_mean_afterwards_what_they_meant_to_kubectl() {
    let texts = json!([
        "no",
        "on",
        "y",
        "010",
        "1e3",
        "0x1f",
        "1_000",
        "12:30",
        "null",
        "~",
        "",
        " a",
        "a: b",
        "two\nlines\n",
        "2001-01-01"
    ]);
    let pod = POD.replace("{name: web}", &format!("{{name: web, args: {texts}, mode: 0644, tty: yes, cpu: 0.5}}"));
    let text = run(deployment("a", &pod)).unwrap().text;
    let container = &documents("out", &text).unwrap()[0].value["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(*container, json!({"name": "web", "args": texts, "mode": 420, "tty": true, "cpu": 0.5}));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("---\n{}", deployment("a", POD));
    let expected = run(&clean).unwrap().text;
    let wide = Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(), wide] {
        assert_eq!(run(saved).unwrap().text.replace('\r', ""), expected);
    }

    let as_json = documents("in", &clean).unwrap()[0].value.to_string();
    let printed: Value = serde_json::from_str(&run(as_json).unwrap().text).unwrap();
    assert_eq!(printed, documents("out", &expected).unwrap()[0].value);
}

#[test]
fn a_namespace_of_the_same_file_opts_in_or_out() {
    let namespace = |word| {
        format!(
            "---\nkind: Namespace\nmetadata: {{name: a, labels: {{consul.hashicorp.com/connect-inject: '{word}'}}}}\n"
        )
    };
    let plain = "{spec: {containers: [{name: web}]}}";
    assert_eq!(sidecars(&run(deployment("a", plain) + &namespace(true)).unwrap().text), 1);
    assert_eq!(sidecars(&run(deployment("a", POD) + &namespace(false)).unwrap().text), 0);

    let untouched = run(deployment("b", plain) + &namespace(true)).unwrap();
    assert!(untouched.warnings[0].starts_with("nothing in app.yaml asks for a sidecar"), "{untouched:?}");
    assert_eq!(sidecars(&inject("app.yaml", untouched.text.as_bytes(), &injector(""), true).unwrap().text), 1);
}

#[test]
fn a_fault_names_its_line() {
    let fault = run("a: 1\n---\nb: 2\nc: [\n\t}\n").unwrap_err();
    assert!(fault.starts_with("app.yaml:5: this is not YAML: ") && !fault.contains("line"), "{fault}");
    let fault = run(format!("a: 1\n---\n{}", deployment("a", &POD.replace("true", "yes")))).unwrap_err();
    assert!(fault.contains(r#"app.yaml:2: Deployment "web": consul.hashicorp.com/connect-inject: "#), "{fault}");
    assert!(run(format!("a: {}", "[".repeat(100_000))).unwrap_err().starts_with("app.yaml:1: "));
}

#[test]
fn no_shape_of_pod_is_a_panic() {
    let whole = documents("in", &deployment("a", POD)).unwrap().remove(0).value;
    let places = ["", "/metadata", "/metadata/annotations", "/spec", "/spec/containers", "/spec/containers/0"];
    for place in places.map(|place| format!("/spec/template{place}")) {
        for odd in [json!(null), json!(1), json!("a"), json!([]), json!([[]]), json!({})] {
            let mut broken = whole.clone();
            *broken.pointer_mut(&place).unwrap() = odd;
            let outcome = inject("app.yaml", broken.to_string().as_bytes(), &injector(""), true);
            let said = outcome.map_or_else(|error| error.to_string(), |injected| injected.text);
            assert!(said.contains("Deployment"), "{said}");
        }
    }
}
