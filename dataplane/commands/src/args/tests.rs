use clap::CommandFactory;

use super::*;

#[derive(Parser)]
struct Program {
    #[command(subcommand)]
    _command: Command,
}

fn words(line: &str) -> Vec<OsString> {
    ["dataplane"].into_iter().chain(line.split(' ')).map(OsString::from).collect()
}

#[track_caller]
fn assert_reads(line: &str, expected: &str) {
    let mut program = Program::command();
    program.build();
    assert_eq!(rewrite(&program, words(line)), words(expected));
    assert_eq!(try_parse::<Program>(words(line)).err().map(|error| error.to_string()), None);
}

fn refusal(line: &str) -> String {
    try_parse::<Program>(words(line)).err().expect("it is refused").to_string()
}

#[test]
fn a_flag_has_one_dash_or_two_and_may_come_anywhere() {
    assert_reads("kv get -recurse --base64 a", "kv get --recurse --base64 -- a");
    assert_reads("kv -token t get a -format=json", "kv --token=t get --format=json -- a");
    assert_reads("kv put k v -flags 1 -flags 2", "kv put --flags=1 --flags=2 -- k v");
    assert_reads("lock -try 1s -n 2 p c", "lock --try=1s --n=2 -- p c");
}

#[test]
fn a_switch_may_be_set_to_true_or_false() {
    assert_reads("kv get -recurse=true -keys -keys=F a", "kv get --recurse -- a");
    assert_reads("lock -shell=false p c", "lock --shell=false -- p c");
    assert_reads("lock -shell p c", "lock --shell -- p c");
    assert!(refusal("kv delete -recurse=maybe a").contains("'maybe' for '--recurse'"));
}

#[test]
fn values_and_a_childs_words_are_never_rewritten() {
    assert_reads("kv put k -stale", "kv put -- k -stale");
    assert_reads("kv put -5 -5.5", "kv put -- -5 -5.5");
    assert_reads("kv put k --", "kv put -- k --");
    assert_reads("kv put k -- -v", "kv put -- k -v");
    assert_reads("kv get -- -keys", "kv get -- -keys");
    assert_reads("maint -enable -reason -disable", "maint --enable --reason=-disable");
    assert_reads("lock p ls -verbose -- -n=1 -h", "lock -- p ls -verbose -- -n=1 -h");
    assert_reads("lock p -- ls -l", "lock -- p ls -l");
    assert_reads("watch -type nodes grep -type x", "watch --type=nodes -- grep -type x");
}

#[test]
fn the_programs_own_subcommands_take_one_dash_too() {
    let subcommands = [clap::Command::new("run"), clap::Command::new("exec").hide(true)];
    let program = clap::Command::new("dataplane").subcommands(subcommands);
    let read = |line| double_dashes(&program, words(line));
    assert_eq!(
        read("run -dev -config-dir=a --node b -h -- -base"),
        words("run --dev --config-dir=a --node b -h -- -base")
    );
    assert_eq!(read("exec envoy -base"), words("exec envoy -base"));
}

#[test]
fn a_mistake_is_named() {
    assert!(refusal("kv get -recures a").contains("a similar argument exists: '--recurse'"));
    assert!(refusal("kv put -cas k v").contains("--modify-index"));
    assert!(refusal("kv put -modify-index 3 k v").contains("--cas"));
    assert!(refusal("kv put k -flags=3 v").contains("unexpected argument 'v'"));
    assert!(refusal("watch -type key").contains("--key"));
    assert!(refusal("kv get -help").contains("Usage: dataplane kv get"));
}
