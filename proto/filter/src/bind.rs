//! Checks an expression's selectors and values against the shape of a row.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;

use crate::{
    condition::{Condition, Path, Start, Step, Test},
    error::{Mistake, Result, quoted},
    limits::{ASSUMED_ITEMS, MAX_COST, MAX_PATTERNS, PATTERN_COST},
    literal::Literal,
    pattern::pattern,
    shape::Shape,
    syntax::{At, Expression, Names, Operator, Quantifier, Selector},
};

/// How alike, from 0 to 1, an unknown name must be to a field's for that to be suggested.
const SUGGESTION_THRESHOLD: f64 = 0.7;

/// The condition, and the names of the fields that it looks at.
pub(crate) fn bind(expression: Expression, row: &Shape) -> Result<(Condition, BTreeSet<String>)> {
    let mut binder = Binder { row, loops: Vec::new(), fields: BTreeSet::new(), patterns: 0, cost: 0 };
    Ok((binder.condition(expression)?, binder.fields))
}

struct Binder<'a> {
    row: &'a Shape,
    /// Those around the expression in hand, with the innermost last.
    loops: Vec<Loop<'a>>,
    fields: BTreeSet<String>,
    patterns: usize,
    cost: u64,
}

struct Loop<'a> {
    names: Names,
    key: &'a Shape,
    item: &'a Shape,
    /// Whether it multiplies the work of the loop around it, rather than looking inside that loop's item.
    is_unrelated: bool,
}

impl<'a> Binder<'a> {
    fn condition(&mut self, expression: Expression) -> Result<Condition> {
        Ok(match expression {
            Expression::Or(all) => Condition::Or(self.conditions(all)?),
            Expression::And(all) => Condition::And(self.conditions(all)?),
            Expression::Not(inner) => Condition::Not(self.condition(*inner)?.into()),
            Expression::Match { selector, operator, is_negated } => {
                let (path, shape) = self.path(&selector)?;
                let test = self.test(operator, &selector, shape)?;
                self.charge(&selector, &path, &test, shape)?;
                Condition::Match { path, test, is_negated }
            }
            Expression::Loop { quantifier, selector, names, body } => {
                self.quantified(quantifier, &selector, names, *body)?
            }
        })
    }

    fn conditions(&mut self, expressions: Vec<Expression>) -> Result<Vec<Condition>> {
        expressions.into_iter().map(|expression| self.condition(expression)).collect()
    }

    fn quantified(
        &mut self,
        quantifier: Quantifier,
        over: &Selector,
        names: Names,
        body: Expression,
    ) -> Result<Condition> {
        let (path, shape) = self.path(over)?;
        let (key, item): (&Shape, &Shape) = match shape {
            Shape::List(item) => (&Shape::Number, item),
            Shape::Map(value) => (&Shape::Text, value),
            Shape::Any => (shape, shape),
            _ => return Err(misuse(over, shape, "`any` and `all` take a list or a map")),
        };
        self.loops.push(Loop { names, key, item, is_unrelated: is_unrelated(&path) });
        let body = self.condition(body)?.into();
        self.loops.pop();
        Ok(Condition::Loop { quantifier, path, body })
    }

    /// Counts a comparison as often as the loops around it, and any list that it searches, would repeat it.
    fn charge(&mut self, At(at, _): &Selector, path: &Path, test: &Test, shape: &Shape) -> Result<()> {
        let searches = path.steps.iter().any(|step| matches!(step, Step::AnyItem))
            || matches!((test, shape), (Test::Contains(_), Shape::List(_) | Shape::Any));
        let loops = self.loops.iter().filter(|outer| outer.is_unrelated).count();
        let repeats = ASSUMED_ITEMS.saturating_pow(loops as u32 + u32::from(searches && is_unrelated(path)));
        let each = if matches!(test, Test::Matches(_)) { PATTERN_COST } else { 1 };
        self.cost = self.cost.saturating_add(repeats.saturating_mul(each));
        if self.cost <= MAX_COST {
            return Ok(());
        }
        let cause = format!(
            "this would cost over {MAX_COST} comparisons for each row, with {ASSUMED_ITEMS} items in each list: \
             nest fewer loops, or compare less inside them"
        );
        Err(Mistake::new(*at, cause))
    }

    fn path(&mut self, At(at, names): &Selector) -> Result<(Path, &'a Shape)> {
        let variable = self.loops.iter().rev().enumerate().find_map(|(depth, each)| each.variable(&names[0], depth));
        let (start, mut shape) = variable.unwrap_or((Start::Row, self.row));
        let (mut steps, mut taken) = (Vec::new(), usize::from(start != Start::Row));
        while let Some(name) = names.get(taken) {
            let step;
            (step, shape) = match shape {
                Shape::Record(fields) => {
                    let field = fields.get(name).ok_or_else(|| unknown(*at, &names[..taken], name, fields))?;
                    self.fields.insert(name.clone());
                    (Step::Field(name.clone()), field)
                }
                Shape::List(item) if name.parse::<usize>().is_ok() => (Step::Key(name.clone()), &**item),
                Shape::List(item) => (Step::AnyItem, &**item),
                Shape::Map(value) => (Step::Key(name.clone()), &**value),
                Shape::Any => (Step::Key(name.clone()), shape),
                Shape::Text | Shape::Number | Shape::Flag => {
                    let holder = At(*at, names[..taken].to_vec());
                    return Err(misuse(&holder, shape, &format!("has no {}", quoted(name))));
                }
            };
            taken += usize::from(!matches!(step, Step::AnyItem));
            steps.push(step);
        }
        Ok((Path { start, steps, zero: shape.zero() }, shape))
    }

    fn test(&mut self, operator: Operator, selector: &Selector, shape: &Shape) -> Result<Test> {
        use Shape::{Any, Flag, List, Map, Number, Record, Text};
        let refuse = |why| Err(misuse(selector, shape, why));
        let literal = |At(at, text), wanted: &Shape| match Literal::new(text) {
            literal if literal.fits(wanted) => Ok(literal),
            literal => {
                let (name, value) = (quoted(&selector.1.join(".")), quoted(&literal.text));
                Err(Mistake::new(at, format!("{name} takes {}, not {value}", wanted.describe())))
            }
        };
        match (operator, shape) {
            (Operator::Equals(value), Text | Number | Flag | Any) => literal(value, shape).map(Test::Equals),
            (Operator::Equals(_), _) => refuse("cannot be compared: select a part of it, or use `in`"),
            (Operator::Contains(value), Text | Map(_) | Any) => literal(value, &Text).map(Test::Contains),
            (Operator::Contains(value), List(item)) if matches!(**item, Text | Number | Flag | Any) => {
                literal(value, item).map(Test::Contains)
            }
            // Whether a row has a field that some lack, as in Nomad's binding rule: `"nomad_service" in value`.
            (Operator::Contains(name), Record(fields)) if fields.contains_key(&name.1) => {
                self.fields.insert(name.1.clone());
                literal(name, &Text).map(Test::Contains)
            }
            (Operator::Contains(_), _) => refuse("`in` and `contains` take text, a map or a list of plain values"),
            (Operator::Matches(pattern), Text | Any) => self.regex(pattern).map(Test::Matches),
            (Operator::Matches(_), _) => refuse("`matches` takes text; for a list, use `any`"),
            (Operator::IsEmpty, Text | List(_) | Map(_) | Any) => Ok(Test::IsEmpty),
            (Operator::IsEmpty, _) => refuse("`is empty` takes text, a list or a map"),
            (Operator::IsNil, List(_) | Map(_) | Record(_) | Any) => Ok(Test::IsNil),
            (Operator::IsNil, _) => refuse("`is nil` takes an object, a list or a map"),
        }
    }

    fn regex(&mut self, At(at, text): At<String>) -> Result<Regex> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(Mistake::new(at, format!("there are over {MAX_PATTERNS} regular expressions")));
        }
        pattern(&text).map_err(|fault| Mistake::new(at, format!("this {fault}")))
    }
}

impl<'a> Loop<'a> {
    fn variable(&self, wanted: &str, depth: usize) -> Option<(Start, &'a Shape)> {
        let (key, item) = ((Start::Key(depth), self.key), (Start::Item(depth), self.item));
        match &self.names {
            Names::One(name) if name == wanted => Some(match self.key {
                Shape::Number => item,
                Shape::Text => key,
                _ => (Start::ItemOrKey(depth), self.item),
            }),
            Names::Two(name, _) if name == wanted => Some(key),
            Names::Two(_, name) if name == wanted => Some(item),
            _ => None,
        }
    }
}

/// Whether a path leads outside the item of the innermost loop.
fn is_unrelated(path: &Path) -> bool {
    !matches!(path.start, Start::Item(0) | Start::ItemOrKey(0))
}

fn misuse(At(at, names): &Selector, shape: &Shape, why: &str) -> Mistake {
    Mistake::new(*at, format!("{} is {}, and {why}", quoted(&names.join(".")), shape.describe()))
}

fn unknown(at: usize, holder: &[String], name: &str, fields: &BTreeMap<String, Shape>) -> Mistake {
    let likeness = |field: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &field.to_lowercase());
    let closest = fields.keys().map(|field| (likeness(field), field)).max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = match closest {
        Some((likeness, field)) if likeness >= SUGGESTION_THRESHOLD => format!("did you mean {field:?}?"),
        Some(_) => format!("the choices are {}", Vec::from_iter(fields.keys().map(String::as_str)).join(", ")),
        None => "nothing can be selected there".into(),
    };
    let selector = [holder, &[name.into()]].concat().join(".");
    Mistake::new(at, format!("unknown selector {}; {hint}", quoted(&selector)))
}
