//! CEL expressions that are true or false. The interpreter has no cost limit, so their shape is limited instead.

use std::sync::Arc;

use cel::common::ast::{EntryExpr, Expr};
use cel::{Context, IdedExpr};
use serde_json::Value;

use crate::text;

const LENGTH: usize = 1024;
const DEPTH: u16 = 64;
/// Each loop may square the work or the size of a value.
const LOOPS: usize = 6;
const NESTED_LOOPS: usize = 2;
/// The parser and the interpreter recurse in large frames. Only the part that is used takes memory.
const STACK_BYTES: usize = 64 << 20;

/// A parsed expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression(Arc<IdedExpr>);

impl std::str::FromStr for Expression {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.len() > LENGTH {
            return Err(format!("is longer than {LENGTH} bytes"));
        }
        let parse = || cel::parser::Parser::new().max_recursion_depth(DEPTH).parse(source);
        let parsed = stacker::grow(STACK_BYTES, parse).map_err(|errors| {
            let cause = errors.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
            format!("is not CEL{}", text::line(&cause.unwrap_or_default(), 200))
        })?;
        let mut loops = 0;
        if nesting(&parsed, &mut loops) > NESTED_LOOPS || loops > LOOPS {
            return Err(format!("has more than {LOOPS} loops, or more than {NESTED_LOOPS} within or after each other"));
        }
        Ok(Self(Arc::new(parsed)))
    }
}

/// How many loops feed or enclose each other. Also counts all of them.
fn nesting(node: &IdedExpr, loops: &mut usize) -> usize {
    let parts: Vec<&IdedExpr> = match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            *loops += 1;
            return 1 + nesting(&each.iter_range, loops) + nesting(&each.loop_step, loops);
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(cel::common::ast::MapExpr { entries })
        | Expr::Struct(cel::common::ast::StructExpr { entries, .. }) => {
            let parts = entries.iter().map(|entry| match &entry.expr {
                EntryExpr::StructField(field) => vec![&field.value],
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
            });
            parts.flatten().collect()
        }
        Expr::Select(select) => vec![&select.operand],
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    };
    parts.into_iter().map(|part| nesting(part, loops)).max().unwrap_or(0)
}

impl Expression {
    /// Evaluates with the fields of `scope` as variables. An error may quote their values.
    pub fn holds(&self, scope: &Value) -> Result<bool, String> {
        let (mut context, used) = (Context::default(), self.0.references());
        for (name, value) in scope.as_object().into_iter().flatten().filter(|(name, _)| used.has_variable(name)) {
            context.add_variable_from_value(name, convert(value));
        }
        match stacker::grow(STACK_BYTES, || context.resolve(&self.0)).map_err(|error| error.to_string())? {
            cel::Value::Bool(answer) => Ok(answer),
            _ => Err("the result is neither true nor false".to_owned()),
        }
    }
}

/// Through serde, a number that is not negative would be a `uint`, which cannot be added to an `int`.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(0.0).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(convert)).into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(name, value)| (name.clone(), convert(value)));
            entries.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(source: &str) -> Result<bool, String> {
        source.parse::<Expression>()?.holds(&json!({"vars": {"A": "eu", "N": "3"}, "list": [{"n": 1}, {"n": 2}]}))
    }

    #[test]
    fn an_expression_is_true_false_or_an_error() {
        assert_eq!(evaluate("vars.A in ['eu'] && int(vars.N) > 2 && !has(vars.B)"), Ok(true));
        assert_eq!(evaluate("list.filter(e, e.n + 1 > 2).all(e, e.n == 1)"), Ok(false));
        assert!(evaluate("vars.B == 'x'").unwrap_err().contains('B'));
        assert!(evaluate("vars.A").is_err());
        assert!(evaluate("vars.A = 'x'").unwrap_err().starts_with("is not CEL at column"));
    }

    #[test]
    fn an_expression_that_could_run_away_is_refused() {
        for source in [
            "list.all(a, list.all(b, list.all(c, true)))".to_owned(),
            format!("['a']{} == []", ".map(a, a + a)".repeat(40)),
            format!("{}true{}", "(".repeat(500), ")".repeat(500)),
            "true || ".repeat(200),
        ] {
            assert!(source.parse::<Expression>().is_err(), "{source}");
        }
    }

    #[test]
    fn the_deepest_expressions_fit_on_a_thread_s_stack() {
        let chain =
            |start: &str, link: &str, end: &str| format!("{start}{}{end}", link.repeat((LENGTH - 10) / link.len()));
        assert_eq!(evaluate(&format!("{}1{}{} > 0", "(".repeat(60), ")".repeat(60), "+1".repeat(60))), Ok(true));
        assert!(evaluate(&chain("1", "+1", ">0")).unwrap_err().contains("limit"));
        assert_eq!(evaluate(&chain("", "!!", "true")), Ok(true));
        for link in [".a", "[0]", ".f()", "?1:a", "(", "[", "{1:", "-", "<1"] {
            assert!(evaluate(&chain("vars", link, "")).is_err() && evaluate(&chain("", link, "")).is_err(), "{link}");
        }
    }
}
