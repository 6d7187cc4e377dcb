use legation_local::Scripts;

use super::*;

#[test]
fn the_settings_of_checks_come_from_keys_or_flags() {
    let file = r#"enable_local_script_checks = true check_output_max_size = 9 check_update_interval = "0s""#;
    let expected = CheckSettings { scripts: Scripts::FromFiles, output_bytes: 9, update_interval: Duration::ZERO };
    assert_eq!(dev("", file).checks, expected);
    let flags = "--enable-script-checks --discard-check-output --check-update-interval 5m";
    let update_interval = Duration::from_secs(300);
    assert_eq!(
        dev(flags, file).checks,
        CheckSettings { scripts: Scripts::FromAnywhere, output_bytes: 0, update_interval }
    );
    assert_eq!(dev("", "").checks.scripts, Scripts::Off);
}

#[test]
fn a_script_with_no_switch_and_a_size_of_nothing_are_faults() {
    let file = r#"check_output_max_size = 0
        service { name = "web" check { args = ["true"] docker_container_id = "web" interval = "1s" } }"#;
    let mut faults = run("--dev", file).unwrap_err();
    faults.sort();
    let script = r#"--enable-local-script-checks: required, since the check "service:web" at @/c.hcl:2 runs"#;
    assert_faults(&faults, &[script, r#"@/c.hcl:1: check_output_max_size: "0" is not a number of bytes"#]);
}
