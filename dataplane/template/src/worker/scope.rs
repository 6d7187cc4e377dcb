//! The language that a piece of template gets, and what it is allowed to reach.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use minijinja::{AutoEscape, Environment, Error, State, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Kwargs};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::{
    catalog,
    fault::fault,
    filters, outside,
    pending::{Pending, text_of},
    rendering::Rendering,
};
use crate::{limits::RENDER_STRING_DEPTH, protocol::Escape, source::Source};

/// What a template in a string has to be allowed.
const RIGHTS: [&str; 4] = ["files", "env", "urls", "secrets"];
const STRING_NAME: &str = "<string>";
/// What it costs to set up the language.
const RENDER_STRING_FUEL: u64 = 500;

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) rendering: Arc<Rendering>,
    rights: Arc<[&'static str]>,
    /// How many calls of `render_string` it is inside.
    depth: usize,
}

impl Scope {
    pub(super) fn render_file(rendering: &Arc<Rendering>) -> Result<String, Error> {
        let (scope, job) = (Self { rendering: rendering.clone(), rights: RIGHTS.into(), depth: 0 }, &rendering.job);
        let escape = match job.escape {
            Escape::None => AutoEscape::None,
            Escape::Markup => AutoEscape::Html,
            Escape::Json => AutoEscape::Json,
        };
        let mut environment = scope.environment(escape, job.fuel)?;
        // As globals they reach the macros of imported files too.
        let variables = rendering.variables();
        for (name, value) in variables.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten() {
            environment.add_global(name.to_string(), value);
        }
        scope.add(&mut environment, "recall", |scope, name: &str| Ok(scope.rendering.recall(name)));
        let remembering = rendering.clone();
        environment.add_function("remember", move |name: &str, value: Value| {
            remembering.remember(name, value);
            Value::from_safe_string(String::new())
        });
        environment.get_template(&job.files.source)?.render(())
    }

    fn environment(&self, escape: AutoEscape, fuel: u64) -> Result<Environment<'static>, Error> {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(move |_| escape.clone());
        environment.set_fuel(Some(fuel));
        // Errors then have their columns. The values that they also gain are never shown.
        environment.set_debug(true);

        let scope = self.clone();
        environment.set_loader(move |path| scope.load(path));
        let scope = self.clone();
        environment.set_path_join_callback(move |name, parent| scope.beside(parent, name).into());
        let scope = self.clone();
        environment.add_function("render_string", move |state: &State, text: &Value, options: Kwargs| {
            scope.render_string(state, text, &options)
        });
        environment.add_function("fail", |message: String| Err::<Value, _>(fault(message)));
        environment.add_function("now", || {
            OffsetDateTime::now_utc().truncate_to_second().format(&Rfc3339).map_err(|error| fault(error.to_string()))
        });
        catalog::add_to(&mut environment, self);
        outside::add_to(&mut environment, self);
        filters::add_to(&mut environment);
        Ok(environment)
    }

    /// Adds a function of one name.
    pub(super) fn add(
        &self,
        environment: &mut Environment,
        name: &'static str,
        function: fn(&Self, &str) -> Result<Value, Error>,
    ) {
        let scope = self.clone();
        environment.add_function(name, move |name: &Value| match text_of(name)? {
            Some(name) => function(&scope, &name),
            None => Ok(Pending::value()),
        });
    }

    pub(super) fn require(&self, right: &str) -> Result<(), Error> {
        if self.rights.contains(&right) {
            return Ok(());
        }
        Err(fault(format!("a template in a string may not use {right}, unless render_string has allow=[{right:?}]")))
    }

    /// Where a name leads from a template. One in a string is taken to be beside the main file.
    pub(super) fn beside(&self, template: &str, name: &str) -> String {
        let template = if template == STRING_NAME { &self.rendering.job.files.source } else { template };
        let path = Path::new(template).parent().unwrap_or(Path::new("")).join(name);
        PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir)).to_string_lossy().into()
    }

    fn load(&self, path: &str) -> Result<Option<String>, Error> {
        self.require("files")?;
        match self.rendering.read(Source::File(path.into()))? {
            text if text.is_undefined() => Ok(None),
            text if Pending::is(&text) => Ok(Some(String::new())),
            text => text.as_str().map(|text| Some(tidy(text))).ok_or_else(|| fault(format!("{path} is not UTF-8"))),
        }
    }

    fn render_string(&self, state: &State, text: &Value, options: &Kwargs) -> Result<Value, Error> {
        let (params, allowed): (Option<Value>, Option<Vec<String>>) = (options.get("params")?, options.get("allow")?);
        options.assert_all_used()?;
        let right = |name: &String| {
            let known = RIGHTS.into_iter().find(|right| right == name);
            let known = known.ok_or_else(|| fault(format!("allow takes {RIGHTS:?}, and not {name:?}")))?;
            self.require(known).map(|()| known)
        };
        let rights = allowed.iter().flatten().map(right).collect::<Result<_, _>>()?;
        if self.depth == RENDER_STRING_DEPTH {
            return Err(fault(format!("render_string is nested deeper than the limit of {RENDER_STRING_DEPTH}")));
        }
        let Some(text) = text_of(text)?.map(|text| tidy(&text)) else { return Ok(Pending::value()) };

        state.consume_fuel(RENDER_STRING_FUEL + text.len() as u64)?;
        let scope = Self { rendering: self.rendering.clone(), rights, depth: self.depth + 1 };
        let (_, fuel) = state.fuel_levels().unwrap_or_default();
        let mut environment = scope.environment(state.auto_escape().clone(), fuel)?;
        environment.add_global("params", params.unwrap_or_else(|| Value::from_pairs::<_, Value, Value>([])));
        let rendered = environment.template_from_named_str(STRING_NAME, &text).and_then(|it| it.render_captured(()));
        let rendered = rendered.map_err(|error| fault("in render_string").with_source(error))?;
        state.consume_fuel(rendered.state().fuel_levels().unwrap_or_default().0)?;
        Ok(Value::from_safe_string(rendered.into_output()))
    }
}

/// A template as any editor saves it renders as a clean one does.
fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
