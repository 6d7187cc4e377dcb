//! An expression as it was written.
//!
//! ```text
//! or       = and { "or" and }
//! and      = term { "and" term }
//! term     = "not" term | "(" or ")" | loop | match
//! loop     = ("any" | "all") selector "as" name [ "," name ] "{" or "}"
//! match    = selector ("==" | "!=" | ["not"] "contains" | ["not"] "matches") value
//!          | selector "is" ["not"] ("empty" | "nil")
//!          | value ["not"] "in" selector
//! selector = word { "." word | "." digits | "[" string "]" } | a JSON pointer, as a string
//! value    = string | number | selector
//! ```

mod lexer;
mod parser;
mod strings;

pub(crate) use parser::parse;

/// Something, and the byte offset at which it begins.
#[derive(Debug)]
pub(crate) struct At<T>(pub(crate) usize, pub(crate) T);

/// The names on the way to a value. There is at least one.
pub(crate) type Selector = At<Vec<String>>;

#[derive(Debug)]
pub(crate) enum Expression {
    Or(Vec<Expression>),
    And(Vec<Expression>),
    Not(Box<Expression>),
    Match { selector: Selector, operator: Operator, is_negated: bool },
    Loop { quantifier: Quantifier, selector: Selector, names: Names, body: Box<Expression> },
}

#[derive(Debug)]
pub(crate) enum Operator {
    Equals(At<String>),
    Contains(At<String>),
    Matches(At<String>),
    IsEmpty,
    IsNil,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Quantifier {
    Any,
    All,
}

/// What a loop calls each of its items. `_` is a name that no selector can begin with.
#[derive(Debug)]
pub(crate) enum Names {
    /// A list's item, or a map's key.
    One(String),
    /// The index or key, and then the value.
    Two(String, String),
}
