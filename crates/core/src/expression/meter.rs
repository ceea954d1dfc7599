//! Counting what an evaluation costs, which the interpreter does not do itself.
//!
//! Every operand is passed through a function that charges for its size. No operation does more work, or makes a larger
//! value, than the size of its operands allows, so the charges bound both time and memory.

use std::collections::HashMap;
use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr, MapExpr, StructExpr, operators};
use cel::common::types::{CelBool, CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr};
use parking_lot::Mutex;
use regex_automata::meta::Regex;

/// No expression can spell a name that starts with `@`.
const CHARGE: &str = "@charge";
/// What costs one unit: this many bytes of text, or of a compiled regular expression.
const BYTES: usize = 16;
/// The cost of a value, besides its text.
const VALUE: usize = 2;
/// A search may take the length of the text times the size of the regular expression. This much of that is one unit.
const SEARCH: usize = 8192;

type Function = Box<
    dyn for<'context, 'call> Fn(
            &mut FunctionContext<'context, 'call>,
        ) -> Result<CowVal<'context, 'call>, ExecutionError>
        + Send
        + Sync,
>;

/// Rewrites an expression so that it charges for each operand.
pub(super) fn instrument(node: &mut IdedExpr) {
    instrument_parts(node);
    // The interpreter knows the steps of `map`, `filter`, `all` and `exists` by their shape, so that has to stay.
    let is_loop_step = matches!(&node.expr, Expr::Call(call) if call.args.iter().any(is_accumulator));
    if !is_loop_step && !is_accumulator(node) && !matches!(node.expr, Expr::List(_)) {
        charge_for(node);
    }
}

fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'))
}

fn charge_for(node: &mut IdedExpr) {
    let operand = std::mem::take(node);
    node.expr = Expr::Call(CallExpr { func_name: CHARGE.to_owned(), target: None, args: vec![operand] });
}

fn instrument_parts(node: &mut IdedExpr) {
    match &mut node.expr {
        // Looking up one entry costs nothing, however many others there are.
        Expr::Select(select) => instrument_parts(&mut select.operand),
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::INDEX && args.len() == 2 => {
            instrument_parts(&mut args[0]);
            instrument(&mut args[1]);
        }
        Expr::Call(CallExpr { target, args, .. }) => {
            let is_value = |target: &&mut IdedExpr| !matches!(&target.expr, Expr::Ident(name) if name == "optional");
            target.as_deref_mut().filter(is_value).into_iter().chain(args).for_each(instrument);
        }
        Expr::Comprehension(each) => {
            for part in [&mut each.iter_range, &mut each.accu_init, &mut each.loop_step, &mut each.result] {
                instrument(part);
            }
            // `all` and `exists` go on after an error in a step, but not after one here.
            if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                charge_for(&mut each.loop_cond);
            }
        }
        Expr::List(list) => list.elements.iter_mut().for_each(instrument),
        Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => {
            for entry in entries {
                match &mut entry.expr {
                    EntryExpr::StructField(field) => instrument(&mut field.value),
                    EntryExpr::MapEntry(entry) => [&mut entry.key, &mut entry.value].into_iter().for_each(instrument),
                }
            }
        }
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => {}
    }
}

fn cost(value: &dyn Val) -> usize {
    let contents = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / BYTES
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| cost(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| cost(key.inner()) + cost(&**value)).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, cost)
    };
    VALUE + contents
}

/// What one evaluation has spent.
pub(super) struct Meter {
    limit: usize,
    spent: Mutex<usize>,
    patterns: Mutex<HashMap<String, Regex>>,
}

impl Meter {
    /// Gives `context` the functions that an instrumented expression calls.
    pub(super) fn install(context: &mut Context, limit: usize) -> Result<Arc<Self>, String> {
        let meter = Arc::new(Self { limit, spent: Mutex::default(), patterns: Mutex::default() });
        let own = meter.clone();
        let charge: Function = Box::new(move |call| {
            let operand = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
            own.charge(|| cost(operand.as_ref())).map(|()| operand)
        });
        let own = meter.clone();
        let matches: Function = Box::new(move |call| {
            let operands = call.this.iter().chain(&call.args).map(|operand| operand.downcast_ref::<CelString>());
            let [Some(text), Some(pattern)] = operands.collect::<Vec<_>>()[..] else {
                return Err(ExecutionError::function_error("matches", "it takes two strings"));
            };
            own.matches(text.inner(), pattern.inner()).map(|found| CowVal::owned(CelBool::from(found)))
        });
        for (name, function) in [(CHARGE, charge), ("matches", matches)] {
            context.add_function(name, function).map_err(|error| error.to_string())?;
        }
        Ok(meter)
    }

    pub(super) fn spent(&self) -> usize {
        *self.spent.lock()
    }

    /// Once the limit is passed, not even the cost is worked out.
    fn charge(&self, cost: impl FnOnce() -> usize) -> Result<(), ExecutionError> {
        let mut spent = self.spent.lock();
        if *spent <= self.limit {
            *spent = spent.saturating_add(cost());
        }
        if *spent <= self.limit { Ok(()) } else { Err(ExecutionError::function_error(CHARGE, "over the limit")) }
    }

    fn matches(&self, text: &str, pattern: &str) -> Result<bool, ExecutionError> {
        let mut patterns = self.patterns.lock();
        if !patterns.contains_key(pattern) {
            // Parsing takes memory for each character, before the size of the result is checked.
            self.charge(|| pattern.len() * BYTES * 8)?;
            let compiled = Regex::new(pattern).map_err(|error| {
                // The engine has worked up to its own limit before it gave up.
                let _ = self.charge(|| error.size_limit().unwrap_or(0) / BYTES);
                let cause = match error.syntax_error() {
                    Some(cause) => format!("is no regular expression: {cause}"),
                    None => r"is too large; \w and \d cover all of Unicode, so write [a-zA-Z0-9_] or [0-9]".to_owned(),
                };
                ExecutionError::function_error("matches", format!("'{pattern}' {cause}"))
            })?;
            self.charge(|| compiled.memory_usage() / BYTES)?;
            patterns.insert(pattern.to_owned(), compiled);
        }
        let regex = &patterns[pattern];
        self.charge(|| text.len().saturating_mul(regex.memory_usage()) / SEARCH)?;
        Ok(regex.is_match(text))
    }
}
