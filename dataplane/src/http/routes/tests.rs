use super::*;

fn found(method: Method, path: &str) -> (&'static str, String) {
    find(&method, path).map(|(route, name)| (route.pattern, name)).unwrap()
}

fn refused(method: Method, path: &str) -> (u16, String) {
    let error = find(&method, path).err().unwrap();
    (error.status().as_u16(), error.to_string())
}

#[test]
fn every_route_is_reached_by_its_own_pattern() {
    for route in ROUTES {
        assert_eq!(found(route.method.clone(), route.pattern).0, route.pattern);
    }
}

#[test]
fn the_rest_of_the_path_is_the_name_decoded_once() {
    let key = |rest| found(Method::GET, &format!("/v1/kv/{rest}")).1;
    assert_eq!(
        ["a/b", "a%2Fb", "a/b%252Fc", "foo%foo", "a+b", ""].map(key),
        ["a/b", "a/b", "a/b%2Fc", "foo%foo", "a+b", ""]
    );
    assert_eq!(found(Method::PUT, "/v1/agent/service/deregister/pg/one").1, "pg/one");
    assert_eq!(refused(Method::GET, "/v1/kv/%ff"), (400, "the path is not UTF-8".into()));
}

#[test]
fn a_missing_name_is_named() {
    assert_eq!(refused(Method::PUT, "/v1/session/destroy/"), (400, "the path names no session id".into()));
}

#[test]
fn a_wrong_method_lists_the_right_ones() {
    assert_eq!(refused(Method::POST, "/v1/kv/a"), (405, "this route takes only GET, PUT, DELETE".into()));
    assert_eq!(refused(Method::GET, "/v1/agent/service/register").0, 405);
}

#[test]
fn an_absent_feature_is_told_from_a_wrong_path() {
    assert_eq!(refused(Method::GET, "/v1/acl/list").0, 501);
    assert_eq!(refused(Method::GET, "/v1/agent/host"), (501, "Legation does not serve /v1/agent/host".into()));
    assert_eq!(refused(Method::GET, "/v1/status/leader/").0, 404);
}

#[test]
fn double_slashes_lead_to_the_tidy_path_of_the_api_and_nowhere_else() {
    let tidy = |url| without_double_slashes(&Uri::from_static(url));
    assert_eq!(tidy("/v1/kv//a///b/?keys&separator=//").as_deref(), Some("/v1/kv/a/b/?keys&separator=//"));
    assert_eq!(tidy("/v1/kv/a%2F%2Fb?separator=//"), None);
    assert_eq!(tidy("//elsewhere//"), None);
}
