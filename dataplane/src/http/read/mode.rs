//! How current a client wants its answer to be.

use std::time::Duration;

use legation_uplink::Consistency;

use crate::http::{
    error::{Error, Result},
    params::Params,
    request::Request,
};

/// What `?stale`, `?max_stale`, `?consistent`, `?cached` and `Cache-Control` add up to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::http) struct Mode {
    pub(super) consistency: Consistency,
    pub(super) cached: bool,
    /// The oldest answer that will do if the servers cannot be asked.
    pub(super) stale_if_error: Option<Duration>,
}

impl Mode {
    pub(in crate::http) fn of(request: &Request) -> Result<Self> {
        Self::parse(&request.params, request.params.has("cached"), &request.cache_control)
    }

    /// The mode for a route that is cached unless `?consistent` is given.
    pub(in crate::http) fn cached(request: &Request) -> Result<Self> {
        Self::parse(&request.params, !request.params.has("consistent"), &request.cache_control)
    }

    pub(in crate::http) fn consistency(&self) -> Consistency {
        self.consistency
    }

    fn parse(params: &Params, cached: bool, cache_control: &str) -> Result<Self> {
        params.at_most_one(&["stale", "consistent"])?;
        params.at_most_one(&["cached", "consistent"])?;
        let max_stale = params.duration("max_stale")?.filter(|age| !age.is_zero() && !params.has("consistent"));
        let (mut limit, mut stale_if_error) = (max_stale, None);
        for directive in cache_control.split(',').filter(|_| cached) {
            let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
            let tighter = |age: Duration| Some(limit.map_or(age, |limit| limit.min(age)));
            match name.trim().to_ascii_lowercase().as_str() {
                "max-age" => limit = tighter(seconds("max-age", value)?),
                "must-revalidate" | "no-cache" => limit = Some(Duration::ZERO),
                "stale-if-error" => stale_if_error = Some(seconds("stale-if-error", value)?),
                _ => {}
            }
        }
        let consistency = match limit {
            Some(age) if !age.is_zero() => Consistency::NoOlderThan(age),
            None if cached || params.has("stale") => Consistency::Stale,
            _ => Consistency::Linearizable,
        };
        Ok(Self { consistency, cached, stale_if_error })
    }
}

fn seconds(directive: &str, value: &str) -> Result<Duration> {
    let seconds =
        value.trim().trim_matches('"').parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| {
        Error::invalid(format!("Cache-Control's {directive} must be a number of seconds, not {value:?}"))
    })
}

#[cfg(test)]
mod tests {
    use Consistency::{Linearizable, NoOlderThan, Stale};

    use super::*;

    fn mode(query: &str, cache_control: &str) -> Result<Mode> {
        let params = Params::parse(query);
        Mode::parse(&params, params.has("cached"), cache_control)
    }

    #[test]
    fn the_tightest_limit_on_age_holds() {
        let within = |seconds| NoOlderThan(Duration::from_secs(seconds));
        for (query, cache_control, expected) in [
            ("", "", Linearizable),
            ("consistent&max_stale=5s", "", Linearizable),
            ("stale=", "max-age=3", Stale),
            ("max_stale=5s", "", within(5)),
            ("cached", "", Stale),
            ("cached&max_stale=5s", "private, Max-Age=30", within(5)),
            ("cached&stale", "max-age=30", within(30)),
            ("cached", "max-age=0", Linearizable),
            ("cached", "must-revalidate, max-age=30", Linearizable),
        ] {
            assert_eq!(mode(query, cache_control).unwrap().consistency, expected, "{query} with {cache_control}");
        }
    }

    #[test]
    fn stale_if_error_is_kept_apart_from_the_limit() {
        let stale_if_error = Some(Duration::from_secs(60));
        assert_eq!(
            mode("cached", "no-cache,stale-if-error=60").unwrap(),
            Mode { consistency: Linearizable, cached: true, stale_if_error }
        );
    }

    #[test]
    fn contradictions_and_bad_ages_are_refused() {
        let refusal = |query, cache_control| mode(query, cache_control).unwrap_err().to_string();
        assert_eq!(refusal("stale&consistent", ""), "?stale and ?consistent cannot be used together");
        assert_eq!(refusal("consistent&cached", ""), "?cached and ?consistent cannot be used together");
        assert_eq!(refusal("cached", "max-age=-1"), r#"Cache-Control's max-age must be a number of seconds, not "-1""#);
    }
}
