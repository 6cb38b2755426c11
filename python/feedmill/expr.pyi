# Written by python/write_stubs.py from the operator catalogue.

from ._graph import Expression

def coin(probability: float | Expression) -> Expression:
    """True with the given probability."""

def uniform(low: float | Expression, high: float | Expression) -> Expression:
    """A number drawn evenly from low to high."""

def log_uniform(low: float | Expression, high: float | Expression) -> Expression:
    """A number from low to high whose logarithm is drawn evenly."""

def integer(low: float | Expression, high: float | Expression) -> Expression:
    """A whole number drawn evenly from low to high, both included."""

def normal(mean: float | Expression, std: float | Expression) -> Expression:
    """A normally distributed number."""

def beta(alpha: float | Expression, beta: float | Expression) -> Expression:
    """A number from 0 to 1 with a beta distribution."""

def choice(*values: float | Expression) -> Expression:
    """One of its arguments, each as likely as the others."""

def weighted_index(*values: float | Expression) -> Expression:
    """An index from 0, drawn with the given weights."""

def add(a: float | Expression, b: float | Expression) -> Expression:
    """a + b."""

def subtract(a: float | Expression, b: float | Expression) -> Expression:
    """a - b."""

def multiply(a: float | Expression, b: float | Expression) -> Expression:
    """a × b."""

def minimum(a: float | Expression, b: float | Expression) -> Expression:
    """The smaller of a and b."""

def maximum(a: float | Expression, b: float | Expression) -> Expression:
    """The larger of a and b."""

def divide(a: float | Expression, b: float | Expression) -> Expression:
    """a / b."""

def power(a: float | Expression, b: float | Expression) -> Expression:
    """a to the power of b."""

def clamp(value: float | Expression, low: float | Expression, high: float | Expression) -> Expression:
    """The value, or the nearer end if it lies outside them."""

def floor(a: float | Expression) -> Expression:
    """The next whole number down."""

def ceil(a: float | Expression) -> Expression:
    """The next whole number up."""

def round(a: float | Expression) -> Expression:
    """The nearest whole number; a tie goes to the even one."""

def round_away(a: float | Expression) -> Expression:
    """The nearest whole number; a tie goes away from 0."""

def truncate(a: float | Expression) -> Expression:
    """The next whole number towards 0."""

def single(a: float | Expression) -> Expression:
    """The nearest f32, for arithmetic that must round as another library's does."""

def sin(angle: float | Expression) -> Expression:
    """The sine of an angle in radians."""

def cos(angle: float | Expression) -> Expression:
    """The cosine of an angle in radians."""

def log(a: float | Expression) -> Expression:
    """The natural logarithm."""

def less(a: float | Expression, b: float | Expression) -> Expression:
    """Whether a is below b."""

def equal(a: float | Expression, b: float | Expression) -> Expression:
    """Whether a equals b."""

def negate(a: float | Expression) -> Expression:
    """Whether a is false or 0."""

def both(a: float | Expression, b: float | Expression) -> Expression:
    """Whether a and b are true."""

def either(a: float | Expression, b: float | Expression) -> Expression:
    """Whether a or b is true."""

def select(
    condition: float | Expression, then: float | Expression, otherwise: float | Expression
) -> Expression:
    """The second argument if the first is true, and otherwise the third."""

def pick(*values: float | Expression) -> Expression:
    """The one of the other arguments that the first names, counting from 0."""
