//! The values in an expression, which take the type of whatever they are compared with.

use serde_json::Value;

use crate::shape::Shape;

/// A value as each of the types that it can be read as.
#[derive(Debug)]
pub(crate) struct Literal {
    pub(crate) text: String,
    integer: Option<i128>,
    float: Option<f64>,
    flag: Option<bool>,
}

impl Literal {
    pub(crate) fn new(text: String) -> Self {
        let flag = match text.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        Self { integer: integer(&text), float: text.parse().ok().filter(|float: &f64| float.is_finite()), flag, text }
    }

    pub(crate) fn fits(&self, shape: &Shape) -> bool {
        match shape {
            Shape::Number => self.integer.is_some() || self.float.is_some(),
            Shape::Flag => self.flag.is_some(),
            _ => true,
        }
    }

    pub(crate) fn equals(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => *text == self.text,
            Value::Bool(flag) => Some(*flag) == self.flag,
            // Flags and indexes have more bits than a float.
            Value::Number(number) => match (number.as_i128(), self.integer) {
                (Some(exact), Some(integer)) => exact == integer,
                _ => number.as_f64() == self.float,
            },
            _ => false,
        }
    }
}

fn integer(text: &str) -> Option<i128> {
    let prefixed = |(prefix, radix)| i128::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)].into_iter().find_map(prefixed)
}
