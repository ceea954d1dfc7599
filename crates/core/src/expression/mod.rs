//! CEL expressions that are true or false. Their shape is limited, and so is the cost of each evaluation.

mod meter;

use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr};
use cel::{Context, IdedExpr};
use serde_json::Value;

use self::meter::Meter;
use crate::text;

const LENGTH: usize = 1024;
const DEPTH: u16 = 64;
/// The most that one evaluation may cost: about 16 MiB of text read or made, or 500,000 values.
const COST: usize = 1_000_000;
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
        let mut parsed = stacker::grow(STACK_BYTES, parse).map_err(|errors| {
            let cause = errors.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
            format!("is not CEL{}", text::line(&cause.unwrap_or_default(), 200))
        })?;
        let mut loops = 0;
        if nesting(&parsed, &mut loops) > NESTED_LOOPS || loops > LOOPS {
            return Err(format!("has more than {LOOPS} loops, or more than {NESTED_LOOPS} within or after each other"));
        }
        stacker::grow(STACK_BYTES, || meter::instrument(&mut parsed));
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

/// Why an expression is neither true nor false.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum EvaluationError {
    /// It has reached the limit of cost.
    #[error("it costs too much: it reads or makes more than 16 MiB of text or 500,000 values; simplify its loops")]
    TooCostly,
    /// Any other cause, such as a missing field. The text may quote the variables' values.
    #[error("{0}")]
    Other(String),
}

impl Expression {
    /// Evaluates with the fields of `scope` as variables. An error may quote their values.
    pub fn holds(&self, scope: &Value) -> Result<bool, String> {
        self.evaluate(scope, &mut 0).map_err(|error| error.to_string())
    }

    /// Like [`Self::holds`], and adds the cost to `spent`. One evaluation stops soon after 1,000,000.
    pub fn evaluate(&self, scope: &Value, spent: &mut usize) -> Result<bool, EvaluationError> {
        static FUNCTIONS: LazyLock<Arc<cel::Env>> = LazyLock::new(|| Arc::new(cel::Env::stdlib()));
        let mut context = Context::with_env(FUNCTIONS.clone());
        let meter = Meter::install(&mut context, COST).map_err(EvaluationError::Other)?;
        let result = stacker::grow(STACK_BYTES, || {
            let used = self.0.references();
            for (name, value) in scope.as_object().into_iter().flatten().filter(|(name, _)| used.has_variable(name)) {
                context.add_variable_from_value(name, convert(value));
            }
            context.resolve(&self.0)
        });
        *spent = spent.saturating_add(meter.spent());
        match result {
            // `||` and `&&` may have swallowed the meter's error.
            _ if meter.spent() > COST => Err(EvaluationError::TooCostly),
            Ok(cel::Value::Bool(answer)) => Ok(answer),
            Ok(_) => Err(EvaluationError::Other("the result is neither true nor false".to_owned())),
            Err(error) => Err(EvaluationError::Other(error.to_string())),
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

    #[test]
    fn the_meter_changes_no_result() {
        for source in [
            "list.map(e, e.n * 2) == [2, 4] && list.map(e, e.n > 1, e.n) == [2] && list.exists_one(e, e.n == 2)",
            "list.exists(e, e.n == 1 ? e.missing : true) && !list.all(e, e.n == 1 ? e.missing : false)",
            "vars.A.matches('^e\\\\w$') && matches(vars.N, '[0-9]+') && !vars.A.matches('^u')",
            "list[1].n == 2 && vars['A'].startsWith('e') && size(vars) == 2 && {'a': [vars.A]}.a[0] == 'eu'",
            "type(vars.A) == string && has(list[0].n) && optional.of(vars.A).value() == 'eu'",
        ] {
            assert_eq!(evaluate(source), Ok(true), "{source}");
        }
        assert!(evaluate("vars.A.matches('(')").unwrap_err().contains("no regular expression"));
    }

    #[test]
    fn an_evaluation_stops_at_the_limit_of_cost() {
        let keys = Value::from_iter((0..5000).map(|key| (format!("k{key}"), "")));
        let scope = json!({"keys": keys, "text": "x".repeat(500_000)});
        let doubled = |name: &str| vec![name; 30].join("+");
        for source in [
            "keys.all(a, keys.all(b, true))".to_owned(),
            "keys.all(a, text + a != '') || true".to_owned(),
            "keys.map(a, text).size() > 0".to_owned(),
            "keys.map(a, optional.of(text)).size() > 0".to_owned(),
            "keys.exists(a, keys[text] == '')".to_owned(),
            "keys.exists(a, a.matches('\\\\w{40}' + a))".to_owned(),
            "keys.exists(a, a.matches('(\\\\w{900}){900}' + a))".to_owned(),
            "text.matches('(x|\\\\w){90}y')".to_owned(),
            "'a'.matches(text)".to_owned(),
            format!("[text].map(a, {}).map(b, {}).size() == 1", doubled("a"), doubled("b")),
        ] {
            let result = source.parse::<Expression>().unwrap().evaluate(&scope, &mut 0);
            assert_eq!(result, Err(EvaluationError::TooCostly), "{source}");
        }
        let ordinary = "keys.all(a, keys[a] == '') && text.contains('xx') && keys.exists(a, a.matches('^k49+$'))";
        assert_eq!(ordinary.parse::<Expression>().unwrap().holds(&scope), Ok(true));
    }
}
