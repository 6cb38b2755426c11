//! Checks a user's WGSL before it goes into a kernel that serves other jobs too.
//!
//! The code is compiled alone with the library, which has no globals, so it cannot name any memory but its own.
//! It must be exactly the body of its function, and may neither loop nor wait for other threads.

use naga::{
    Block, Expression, Function, Handle, MathFunction, Module, Span, Statement, TypeInner,
    valid::{Capabilities, FunctionError, ModuleInfo, ValidationError, ValidationFlags, Validator},
};

use crate::{Family, LIBRARY, Routine, error::Problem, limits};

/// The compiler recurses once per level of an expression, and callers' stacks may be small.
const STACK_BYTES: usize = 32 << 20;

/// A kernel holds four copies of the code that it fuses, and compile time grows faster than their length.
pub(crate) const FUSED_OPERATIONS: u32 = 600;
/// What a driver makes of a function such as `log`, or of arithmetic on matrices.
const OPERATIONS_OF_A_FORMULA: u32 = 16;

/// Gives the number of its operations.
pub(crate) fn check(routine: &Routine) -> Result<u32, Problem> {
    let code = &*routine.code;
    if code.len() > limits::CODE_BYTES {
        let cause = format!("code has {} bytes, and the limit is {}", code.len(), limits::CODE_BYTES);
        return Err(Problem::new(cause, "split it into several steps"));
    }
    // Comments could hide a statement's length behind semicolons of their own.
    let plain: String =
        code.lines().map(|line| line.split("//").next().unwrap_or_default()).collect::<Vec<_>>().join("\n");
    if let Some(at) = plain.find("/*") {
        return Err(at_line(&plain, at, "block comments are not allowed", "use //"));
    }
    if let Some(at) = code
        .find(['\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'])
        .or(code.replace("\r\n", " \n").find('\r'))
    {
        return Err(at_line(code, at, "it has an unusual line break", "end lines with LF or CRLF"));
    }
    if let Some(at) = plain.find("array") {
        return Err(at_line(&plain, at, "arrays are not allowed", "use vectors and matrices"));
    }
    if let Some(long) = plain
        .split(';')
        .find(|statement| statement.split_whitespace().map(str::len).sum::<usize>() > limits::STATEMENT_BYTES)
    {
        let at = plain.find(long.trim_start()).unwrap_or_default();
        return Err(at_line(
            &plain,
            at,
            &format!("a statement has over {} bytes", limits::STATEMENT_BYTES),
            "split it with let",
        ));
    }
    std::thread::scope(|scope| {
        let compiler =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || compile(routine));
        let crashed = || Problem::new("the compiler failed on code", "simplify it");
        compiler.map_err(|_| crashed())?.join().map_err(|_| crashed())?
    })
}

fn compile(routine: &Routine) -> Result<u32, Problem> {
    let code = &*routine.code;
    let engines =
        if routine.family == Family::Remap { "fn statistics() -> mat4x3f { return mat4x3f(); }" } else { "" };
    let source = format!("{LIBRARY}\n{engines}\n{}", routine.declaration(0));
    let start = source.len() - code.len() - "\n}".len();
    let refuse = |span: Option<Span>, cause: &str, fix: &str| {
        let at = span.and_then(Span::to_range).map_or(code.len(), |range| range.start.saturating_sub(start));
        at_line(code, at.min(code.len()), cause, fix)
    };
    const CORRECT: &str = "correct the WGSL";

    let module = naga::front::wgsl::parse_str(&source)
        .map_err(|error| refuse(error.labels().map(|(span, _)| span).next(), error.message(), CORRECT))?;
    let own = module.functions.iter().find(|(_, function)| function.name.as_deref() == Some("routine0"));
    let spans_all =
        |handle| module.functions.get_span(handle).to_range().is_some_and(|range| range.end == source.len());
    let Some((handle, function)) = own.filter(|(handle, _)| spans_all(*handle)) else {
        return Err(Problem::new(
            "code closes its function and declares more",
            "give only the statements of the body",
        ));
    };
    if let Some(span) = find_forbidden(&function.body) {
        return Err(refuse(
            Some(span),
            "loops, barriers and discards are not allowed",
            "write the statements out",
        ));
    }
    let validated = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module);
    let types = validated.map_err(|error| {
        if let ValidationError::Function {
            source: FunctionError::InvalidReturnType { expression: None, .. },
            ..
        } = error.as_inner()
        {
            return Problem::new(
                "code can end without returning a pixel",
                "end each path with, say, return rgb;",
            );
        }
        let causes =
            std::iter::successors(Some(error.as_inner() as &dyn std::error::Error), |cause| cause.source());
        refuse(
            error.spans().last().map(|(span, _)| *span),
            &causes.last().map(ToString::to_string).unwrap_or_default(),
            CORRECT,
        )
    })?;
    Ok(operations(&module, &types, handle))
}

/// Drivers put a function's code in the place of each call.
fn operations(module: &Module, types: &ModuleInfo, function: Handle<Function>) -> u32 {
    use MathFunction::*;
    let is_matrix = |operand: Handle<Expression>| {
        matches!(types[function][operand].ty.inner_with(&module.types), TypeInner::Matrix { .. })
    };
    let weight = |(_, expression): (_, &Expression)| match *expression {
        Expression::Math { fun: Abs | Min | Max | Clamp | Saturate | Floor | Round | Dot | Mix, .. } => 1,
        Expression::Math { .. } => OPERATIONS_OF_A_FORMULA,
        Expression::Binary { left, right, .. } if is_matrix(left) || is_matrix(right) => {
            OPERATIONS_OF_A_FORMULA
        }
        _ => 1,
    };
    let Function { expressions, body, .. } = &module.functions[function];
    expressions.iter().map(weight).sum::<u32>() + called_operations(module, types, body)
}

fn called_operations(module: &Module, types: &ModuleInfo, block: &Block) -> u32 {
    let within = |inner: &Block| called_operations(module, types, inner);
    let called = |statement: &Statement| match statement {
        Statement::Call { function, .. } => operations(module, types, *function),
        Statement::Block(inner) => within(inner),
        Statement::If { accept, reject, .. } => within(accept) + within(reject),
        Statement::Switch { cases, .. } => cases.iter().map(|case| within(&case.body)).sum(),
        _ => 0,
    };
    block.iter().map(called).sum()
}

fn find_forbidden(block: &Block) -> Option<Span> {
    block.span_iter().find_map(|(statement, span)| match statement {
        Statement::Emit(_)
        | Statement::Store { .. }
        | Statement::Call { .. }
        | Statement::Return { .. }
        | Statement::Break => None,
        Statement::Block(inner) => find_forbidden(inner),
        Statement::If { accept, reject, .. } => find_forbidden(accept).or_else(|| find_forbidden(reject)),
        Statement::Switch { cases, .. } => cases.iter().find_map(|case| find_forbidden(&case.body)),
        _ => Some(*span),
    })
}

fn at_line(code: &str, at: usize, cause: &str, fix: &str) -> Problem {
    let index = code.as_bytes()[..at].iter().filter(|&&byte| byte == b'\n').count();
    let line = code.lines().nth(index).unwrap_or_default().trim();
    Problem::new(format!("in line {} of code ({line:?}), {cause}", index + 1), fix)
}
