use super::*;
use crate::{MAX_BYTES, MAX_DEPTH, limits::MAX_PATTERNS};

/// Each case is an expression, the character that is blamed, and how the cause begins.
#[track_caller]
fn assert_refused(cases: &[(&str, usize, &str)]) {
    for (text, character, cause) in cases {
        let error = parse(text).expect_err(text);
        assert!(error.character == *character && error.cause.starts_with(cause), "{text}: {error}");
    }
}

#[test]
fn bad_syntax_is_named_where_it_is() {
    assert_refused(&[
        ("", 1, "expected a selector or a value, but found the end"),
        ("Port > 80", 6, "unexpected '>': the operators are"),
        (r#"(Name == "é""#, 13, r#"expected ")", but found the end"#),
        ("Name == a b", 11, r#"expected `and`, `or` or the end, but found "b""#),
        ("Name", 5, "expected an operator"),
        ("Name ==", 8, "expected a value"),
        ("Name is blue", 9, "expected `empty` or `nil`"),
        ("Name == web-1", 12, "a name with a dash needs quotes"),
        ("Name == 127.0.0.1", 9, r#""127.0.0.1" is not a number: put it in quotes"#),
        ("Name == 'a'", 9, "a string takes double quotes"),
        ("Name == `a", 9, "this string is never closed"),
        (r#"Name matches "a\d""#, 16, r#""\d" is not a valid escape"#),
        (r#"Name == "\xff""#, 9, "the escapes in this string are not UTF-8"),
        (r#""Name" == a"#, 1, r#"expected a selector, but found the string "Name""#),
        ("Meta[env] == a", 6, "expected a key in quotes"),
        ("any Tags as t, t { t == a }", 13, "the key and the value need different names"),
    ]);
}

#[test]
fn a_wrong_selector_or_type_is_found_without_any_row() {
    assert_refused(&[
        ("port == 1", 1, r#"unknown selector "port"; did you mean "Port"?"#),
        ("Name == a or Checks.Nope == 1", 14, r#"unknown selector "Checks.Nope"; the choices are Codes, Status"#),
        ("Name.first == a", 1, r#""Name" is text, and has no "first""#),
        ("Proxy.Port == x", 15, r#""Proxy.Port" takes a number, not "x""#),
        ("Native == yes", 11, r#""Native" takes true or false"#),
        ("x in Checks.Codes", 1, r#""Checks.Codes" takes a number"#),
        ("Tags == a", 1, r#""Tags" is a list, and cannot be compared"#),
        ("a in Checks", 6, r#""Checks" is a list of objects"#),
        ("Port matches a", 1, r#""Port" is a number"#),
        ("Port is empty", 1, r#""Port" is a number"#),
        ("Name is nil", 1, r#""Name" is text"#),
        ("all Name as c { c == a }", 5, r#""Name" is text"#),
        ("any Tags as t { t == a } and t == a", 30, r#"unknown selector "t""#),
        ("Name matches `(`", 14, "this is not a usable regular expression"),
    ]);
}

#[test]
fn what_would_cost_too_much_is_refused() {
    let cause = |text: &str| parse(text).err().map(|error| error.cause).unwrap_or_default();
    let nested = |depth| format!("{}Port == 1{}", "(".repeat(depth), ")".repeat(depth));
    let chain = |term, count| vec![term; count].join(" or ");
    assert_eq!([&nested(MAX_DEPTH), &chain("Port == 1", 2000), r"Name matches `^\w{1,253}$`"].map(cause), ["", "", ""]);
    let in_two_loops = |body: &str| format!("any Tags as a {{ any Tags as b {{ {body} }} }}");
    assert_eq!([cause(&in_two_loops(&chain("b == x", 12))), cause(&chain("x in Tags", 700))], ["", ""]);
    assert_eq!(cause(&format!("any Checks as c {{ any c.Codes as n {{ {} }} }}", chain("n == 1", 700))), "");
    for (text, expected) in [
        (nested(MAX_DEPTH + 1), "nested over 64 deep"),
        ("not ".repeat(MAX_BYTES / 4), "nested over 64 deep"),
        (chain("Port == 1", MAX_BYTES), "over 32768 bytes"),
        (format!("Config{} == 1", ".a".repeat(99)), "over 32 names"),
        (chain("Name matches a", MAX_PATTERNS + 1), "over 64 regular expressions"),
        ("Name matches `(?:a{999}){999}`".into(), "size limit"),
        (format!("Name matches `{}`", "()".repeat(99)), "over 16 groups"),
        ("any Tags as a { any Tags as b { any Tags as c { c == x } } }".into(), "over 50000 comparisons"),
        (in_two_loops(&chain("b == x", 13)), "over 50000 comparisons"),
        (in_two_loops(&chain("b matches x", 2)), "over 50000 comparisons"),
        (in_two_loops("x in Tags"), "over 50000 comparisons"),
        (in_two_loops("Checks.Status == x"), "over 50000 comparisons"),
    ] {
        assert!(cause(&text).contains(expected), "{expected}: {}", cause(&text));
    }
}
