use std::sync::Arc;

use serde_json::json;

use super::rendering::{Rendering, Store};
use crate::{
    protocol::{Escape, Files, Job, Outcome},
    source::{Reading, Source},
};

struct Bench {
    store: Arc<Store>,
    escape: Escape,
    remembered: String,
    used: Vec<String>,
}

impl Bench {
    fn new() -> Self {
        Self { store: Arc::default(), escape: Escape::None, remembered: "{}".into(), used: Vec::new() }
    }

    fn with(self, path: &str, body: impl ToString) -> Self {
        let source = if path.starts_with("/v1") { Source::Api(path.into()) } else { Source::File(path.into()) };
        self.store.set(source, Reading::Found(body.to_string().into()));
        self
    }

    /// The output, the error, or "waiting".
    fn render(&mut self, text: &str) -> String {
        self.store.set(Source::File("t.j2".into()), Reading::Found(text.to_owned().into()));
        let files = Files { source: "t.j2".into(), destination: "t".into() };
        let (all, params) = (vec![files.clone()], r#"{"hush": 1}"#.into());
        let job = Job { files, all, params, escape: self.escape, fuel: 200_000, renderings: 3 };
        let (report, output) = Rendering::run(&self.store, job, self.remembered.as_bytes());
        self.used = report.used.iter().map(Source::to_string).filter(|name| name != "file:t.j2").collect();
        self.used.sort();
        match report.outcome {
            Outcome::Complete { remembered } => self.remembered = remembered,
            Outcome::Waiting => return "waiting".into(),
            Outcome::Failed(cause) => return cause,
        }
        output
    }

    #[track_caller]
    fn check(&mut self, cases: &[(&str, &str)]) {
        cases.iter().for_each(|(text, expected)| assert_eq!(self.render(text), *expected, "{text}"));
    }

    #[track_caller]
    fn check_errors(&mut self, cases: &[(&str, &str)]) {
        for (text, phrase) in cases {
            let found = self.render(text);
            assert!(found.contains(phrase), "{text}: {found}");
        }
    }
}

#[test]
fn one_rendering_names_all_the_sources_that_it_can_but_guesses_at_no_secret() {
    let mut bench = Bench::new().with("/v1/catalog/services", json!({"a b": ["x"], "c": ["X", "y"], "d": []}));
    let text = "{% for name in services(tag='x') %}{{ service(name, passing=true, dc=none)[0].Service.Port }}{% endfor %}\
        {{ (kv('a//b') | fromjson).c.d }}{{ service(kv('/name')) }}{{ secret('role/' ~ kv('name')) }}";
    assert_eq!(bench.render(text), "waiting");
    let health = ["/v1/health/service/a%20b?passing=true", "/v1/health/service/c?passing=true"];
    assert_eq!(bench.used, ["/v1/catalog/services", health[0], health[1], "/v1/kv/a%2F%2Fb?raw=", "/v1/kv/name?raw="]);
}

#[test]
fn instances_have_helpers_that_no_dump_shows() {
    let instance = |address, statuses: &[&str]| {
        let weights = json!({"Passing": 9, "Warning": 2});
        json!({"Node": {"Address": "::1", "Meta": {"a": "node", "b": "node"}},
            "Service": {"Address": address, "Port": 80, "Meta": (!statuses.is_empty()).then(|| json!({"b": "own"})), "Weights": weights},
            "Checks": Vec::from_iter(statuses.iter().map(|status| json!({"Status": status})))})
    };
    let all =
        json!([instance("", &[]), instance("h", &["warning", "passing"]), instance("h", &["critical", "warning"])]);
    Bench::new().with("/v1/health/service/w", all).check(&[
        (
            "{% for it in service('w') %}{{ it.endpoint }} {{ it.status }} {{ it.weight }} {{ it.meta.a }}/{{ it.meta.b }},{% endfor %}",
            "[::1]:80 passing 9 node/node,h:80 warning 2 node/own,h:80 critical 0 node/own,",
        ),
        ("{% for address, group in service('w') | groupby('address') %}{{ address }}={{ group | length }} {% endfor %}", "::1=1 h=2 "),
        ("{{ service('w') | sort(attribute='weight') | map(attribute='weight') | join }}", "029"),
        ("{{ service('w')[-1] | list | join(' ') }}", "Checks Node Service"),
    ]);
}

#[test]
fn values_pass_through_each_format_unchanged() {
    let json =
        r#"{"z": [-1, 1.5, 4294967296, null, true, {}, []], "a": ["no", "010", "a: b\n", "", "é\u0001", "1.0", "~"]}"#;
    let many = json!(std::collections::BTreeMap::from_iter((0..100).map(|n| (format!("k{n}"), n))));
    Bench::new().with("j", json).with("many", many).check(&[
        ("{{ file('j') | fromjson | tojson }}", json),
        ("{{ file('j') | fromjson | toyaml | fromyaml == file('j') | fromjson }}", "True"),
        ("{{ (file('many') | fromjson).k42 }} {{ (file('many') | fromjson).k100 is defined }}", "42 False"),
        ("{{ {'a': ['no', 1]} | toyaml }}", "a:\n- \"no\"\n- 1"),
        ("{{ {'a b': '<', 'c': [true], 'd': none} | toxml('r') }}", "<r>\n  <entry key=\"a b\">&#60;</entry>\n  <c>\n    <item>true</item>\n  </c>\n  <d/>\n</r>"),
        ("{{ 'é?' | b64encode }} {{ 'w6k_' | b64decode }} {{ '/w' | b64decode | b64encode }}", "w6k/ é? /w=="),
        ("{{ '{' | fromjson(default=1) }} {{ 'a: [' | fromyaml(default=2) }}", "1 2"),
        ("{{ \"it's\" | shellquote }} {{ [['a', 1]] | todict | tojson }}", r#"'it'\''s' {"a": 1}"#),
        ("{{ 'a1b22' | regex_replace('(\\\\d+)', '<$1>') }} {{ 'a1b22' | regex_findall('[0-9]+') | join(',') }}", "a<1>b<22> 1,22"),
        ("{{ 'v1.2' | regex_search('(.)[.](.)') | join }} {{ 'v' | regex_search('x') is defined }} {{ 'v' is matching('^v$') }}", "12 False True"),
    ]);
}

#[test]
fn output_is_escaped_for_its_file() {
    let text = "{{ '<\"' }} {{ ['<'] | toyaml }} {{ render_string('{{ params.a }}', params={'a': '<'}) }}";
    let rendered = |escape| Bench { escape, ..Bench::new() }.render(text);
    assert_eq!(rendered(Escape::None), "<\" - < <");
    assert_eq!(rendered(Escape::Markup), "&lt;&quot; - &lt; &lt;");
    assert_eq!(rendered(Escape::Json), r#""<\"" - < "<""#);
}

#[test]
fn macros_recurse_and_see_the_templates_variables_from_any_file() {
    let tree = "{% macro tree(n) %}{{ n }}{{ tree(n - 1) if n else params.hush }}{% endmacro %}";
    Bench::new().with("lib/m.j2", tree).check(&[
        ("{% from './lib/m.j2' import tree %}{{ tree(3) }}", "32101"),
        ("{{ template.destination }} {{ template.renderings }} {{ templates[0].source }}", "t 3 t.j2"),
    ]);
}

#[test]
fn only_a_complete_rendering_is_remembered() {
    let count = "{{ remember('n', recall('n') | default(0) + 1) }}{{ recall('n') }}";
    let (waiting, failing) = (format!("{count}{{{{ kv('k') }}}}"), format!("{count}\n{{{{ fail('no\\nway') }}}}"));
    Bench::new().check(&[(count, "1"), (&waiting, "waiting"), (&failing, "t.j2:2:4: no way"), (count, "2")]);
}

#[test]
fn a_template_in_a_string_reaches_only_what_it_is_allowed() {
    let inside = |text: &str, allow: &str| format!("{{{{ render_string({text:?}, allow=[{allow}]) }}}}");
    let mut bench = Bench::new().with("f", "text");
    for (text, phrase) in [
        ("{{ file('f') }}", "may not use files"),
        ("{% include 'f' %}", "may not use files"),
        ("{{ env('PATH') }}", "may not use env"),
        ("{{ http_json('http://127.0.0.1:1') }}", "may not use urls"),
        ("{{ secret('a') }}", "may not use secrets"),
        ("{{ secrets('a') }}", "may not use secrets"),
        ("{{ leaf('a') }}", "may not use secrets"),
        ("{{ endpoints() }}", "may not use"),
        ("{{ render_string('', allow=['env']) }}", "may not use env"),
        ("{{ params.hush }}", "undefined"),
        ("{{ recall('a') }}", "unknown function"),
    ] {
        bench.check_errors(&[(&inside(text, ""), phrase)]);
        assert_eq!(bench.used, [""; 0]);
    }
    bench.check(&[(&inside("{{ file('f') }} {{ env('PATH') is defined }}", "'files', 'env'"), "text True")]);
    bench.check_errors(&[(&inside("", "'all'"), "allow takes")]);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let spin = "{% for a in range(30000) %}{% endfor %}";
    let bench = Bench::new().with("/v1/kv/own?raw=", "{{ render_string(kv('own')) }}").with("spin", spin);
    bench.with("part", "\n  {{ 1 + }}").check_errors(&[
        ("\n{% include 'part' %}", "part:2:10: syntax error"),
        ("{{ render_string('a\\n {{ b }}') }}", "<string>:2:5: undefined value"),
        ("{{ render_string('{{ b }}') }}", "(reached from t.j2:1:4)"),
        ("{{ service('a', pasing=true) }}", "t.j2:1:4: service has no argument pasing: it has dc, peer"),
        ("{{ service() }}", "takes one name"),
        ("{{ service(name) }}", "undefined"),
        ("{{ service('a', tag=nothing) }}", "undefined"),
        ("{{ checks_in_state('bad') }}", "must be one of"),
        ("{{ http_json('u', refresh='1ms') }}", "refresh must be"),
        ("{{ 'a' is matching('(') }}", "pattern is not valid"),
        ("{{ ('[' * 999) | fromjson }}", "recursion limit"),
        ("{{ kv('k' * 40000) }}", "over the limit of 32 KiB"),
        ("{{ render_string(kv('own')) }}", "nested deeper than the limit"),
        ("{{ 'x' * 99999999 }}", "run out of fuel"),
        ("{% for a in range(9) %}{{ render_string(file('spin')) }}{% endfor %}", "run out of fuel"),
    ]);
}

#[test]
fn a_template_that_asks_for_too_much_is_told_so_without_waiting_for_it() {
    let mut bench = Bench::new();
    bench.check_errors(&[("{% for n in range(600) %}{{ file(n) }}{% endfor %}", "limit of 512 files")]);
    assert_eq!(bench.used, [""; 0]);
}

#[test]
fn a_name_from_the_catalog_can_be_vetted_and_a_search_costs_fuel() {
    let mut bench = Bench::new();
    bench.check(&[("{{ ['::1', '10.0.0.1', 'a:b', '999.1.1.1', 7] | select('ip') | join(' ') }}", "::1 10.0.0.1")]);
    bench.check_errors(&[
        ("{{ secret('apps/' ~ '%2E./other') }}", "cannot hold .."),
        ("{{ ('a' * 30000) is matching('(a?){1000}b') }}", "fuel"),
    ]);
}
