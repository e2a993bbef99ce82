"""Quantile functions (inverse CDFs), which turn one uniform number `u` into a random draw.

Sampling by inversion makes a draw move smoothly with its arguments, so that two versions of a model
stay paired.

The beta, gamma, binomial and negative binomial all rest on one function: the chance that a beta
variable with shapes `a` and `b` lies below a point. It is computed in terms of `s`, the log of that
point's odds over `a / b`. There the density is log-concave, and neither end of the range loses
digits.
"""

from rulesim.kernel.intrinsics import fabs, floor, shared, sqrt
from rulesim.kernel.lib.elementary.exponentials import exp, log, pow

# When both shapes are above this, a series in their inverses is good to 1e-7 standard deviations.
# Below it, the continued fraction takes few terms.
LARGE_SHAPE = 1e4
# With this for its second shape, a beta variable's odds are a gamma variable's to the last digit.
HUGE_SHAPE = 1e40
# Up to this count, adding the chances one by one is quicker than searching.
MAX_SUMMED_TERMS = 150.0
# A whole exponent of up to this many bits is taken by squaring, which is good to 1e-13.
EXPONENT_BITS = 8


def open_fraction(rng_key: int) -> float:
    """Return a uniform float strictly between 0 and 1, such that 1 minus it is exact."""
    return (float(rng_key >> 11) + 0.5) * 2.220446049250313e-16


def log1p(x: float) -> float:
    """Return log(1 + x), accurately even for small `x`."""
    whole = 1.0 + x
    return x if whole == 1.0 else log(whole) * (x / (whole - 1.0))


def expm1(x: float) -> float:
    """Return exp(x) - 1, accurately even for small `x`."""
    power = exp(x)
    if fabs(x) > 0.5:
        return power - 1.0
    return x if power == 1.0 else (power - 1.0) * (x / log(power))


@shared
def normal_quantile(u: float) -> float:
    """Return the standard normal's quantile, by algorithm AS 241 of Wichura (1988)."""
    if fabs(u - 0.5) <= 0.425:
        r = 0.180625 - (u - 0.5) * (u - 0.5)
        numerator = (2509.0809287301227 * r + 33430.57558358813) * r + 67265.7709270087
        numerator = (numerator * r + 45921.95393154987) * r + 13731.69376550946
        numerator = (
            (numerator * r + 1971.5909503065513) * r + 133.14166789178438
        ) * r + 3.3871328727963665
        denominator = (5226.495278852854 * r + 28729.085735721943) * r + 39307.89580009271
        denominator = (denominator * r + 21213.794301586597) * r + 5394.196021424751
        denominator = ((denominator * r + 687.1870074920579) * r + 42.31333070160091) * r + 1.0
        return (u - 0.5) * numerator / denominator
    r = sqrt(-log(min(u, 1.0 - u)))
    if r <= 5.0:
        r -= 1.6
        numerator = (0.0007745450142783414 * r + 0.022723844989269184) * r + 0.2417807251774506
        numerator = (numerator * r + 1.2704582524523684) * r + 3.6478483247632045
        numerator = (
            (numerator * r + 5.769497221460691) * r + 4.630337846156546
        ) * r + 1.4234371107496835
        denominator = (
            1.0507500716444169e-09 * r + 0.0005475938084995345
        ) * r + 0.015198666563616457
        denominator = (denominator * r + 0.14810397642748008) * r + 0.6897673349851
        denominator = ((denominator * r + 1.6763848301838038) * r + 2.053191626637759) * r + 1.0
    else:
        r -= 5.0
        numerator = (
            2.0103343992922881e-07 * r + 2.7115555687434876e-05
        ) * r + 0.0012426609473880784
        numerator = (numerator * r + 0.026532189526576124) * r + 0.29656057182850487
        numerator = (
            (numerator * r + 1.7848265399172913) * r + 5.463784911164114
        ) * r + 6.657904643501103
        denominator = (
            2.0442631033899397e-15 * r + 1.421511758316446e-07
        ) * r + 1.8463183175100548e-05
        denominator = (denominator * r + 0.0007868691311456133) * r + 0.014875361290850615
        denominator = ((denominator * r + 0.1369298809227358) * r + 0.599832206555888) * r + 1.0
    return numerator / denominator if u > 0.5 else -numerator / denominator


def lognormal_quantile(u: float, mean: float, sd: float) -> float:
    """Return a lognormal's quantile. `mean` and `sd` are its own, not those of its log."""
    if sd == 0.0:
        return mean
    ratio = sd / mean
    log_variance = log1p(ratio * ratio) if ratio < 1e100 else 2.0 * (log(sd) - log(mean))
    return mean * exp(sqrt(log_variance) * normal_quantile(u) - 0.5 * log_variance)


def weibull_quantile(u: float, shape: float) -> float:
    """Return the quantile of a Weibull distribution with a scale of 1."""
    return pow(-log1p(-u), 1.0 / shape)


def triangular_quantile(u: float, low: float, mode: float, high: float) -> float:
    # The bounds are halved, so that no difference overflows.
    half = 0.5 * high - 0.5 * low
    if half == 0.0:
        return mode
    rising = (0.5 * mode - 0.5 * low) / half
    if u < rising:
        reach = half * sqrt(u * rising)
        return min(low + reach + reach, mode)
    reach = half * sqrt((1.0 - u) * ((0.5 * high - 0.5 * mode) / half))
    return max(high - reach - reach, mode)


def stirling_error(x: float) -> float:
    """Return the log of the gamma function, less Stirling's formula for it."""
    y = x
    product = 1.0
    while y < 12.0:
        product *= y
        y += 1.0
    r = 1.0 / (y * y)
    higher_terms = 1.0 / 1260.0 - (1.0 / 1680.0 - r / 1188.0) * r
    series = (1.0 / 12.0 - (1.0 / 360.0 - higher_terms * r) * r) / y
    if y == x:
        return series
    return series + (y - 0.5) * log(y) - (x - 0.5) * log(x) - (y - x) - log(product)


@shared
def beta_peak(a: float, b: float) -> float:
    """Return the log of the density of `s` at 0, where it is highest."""
    errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    return 0.5 * log(a * (b / (a + b))) - 0.9189385332046727 + errors


@shared
def beta_fraction(a: float, b: float, x: float, y: float) -> float:
    """Return the density of `s` at the point `x`, divided by the chance of lying below it.

    `y` is 1 - x, and `x` must be below the middle of the distribution. The continued fraction is
    from DiDonato and Morris (1992), and is summed by Lentz's method.
    """
    gap = a * y - b * x + 1.0
    value = max(a * gap / (a + 1.0), 1e-300)
    upper = value
    lower = 0.0
    m = 1.0
    while m < 2000.0:
        odd = a + (2.0 * m - 1.0)
        shared_part = m * (b - m) * x / odd
        above = (a + (m - 1.0)) * (a + b + (m - 1.0)) * x / odd * shared_part
        beside = m + shared_part + (a + m) * (gap + m * (1.0 + y)) / (odd + 2.0)
        lower = 1.0 / max(beside + above * lower, 1e-300)
        upper = max(beside + above / upper, 1e-300)
        value *= upper * lower
        if fabs(upper * lower - 1.0) < 1e-14:
            break
        m += 1.0
    return value


def beta_tail(
    a: float, b: float, peak: float, s: float, is_upper: bool
) -> tuple[float, float, float]:
    """Return the log of a tail's chance at `s`, the log of the density, and that log's slope.

    The tail is the upper one if `is_upper`. `a` must not exceed `b`, and `peak` is their
    `beta_peak`.
    """
    share = a / (a + b)
    growth = log1p(share * expm1(s)) if s < 600.0 else s + log(share)
    x = share * exp(s - growth)
    y = b / (a + b) * exp(-growth)
    density = peak + a * s - (a + b) * growth
    is_above = x * (b + 1.0) > y * (a + 1.0)
    tail = density - log(beta_fraction(b, a, y, x) if is_above else beta_fraction(a, b, x, y))
    if is_above != is_upper:
        tail = log(max(-expm1(tail), 1e-300))
    return tail, density, a * y - b * x


def large_beta_quantile(z: float, a: float, b: float) -> float:
    """Return the quantile of `s` that matches the normal quantile `z`, for large shapes.

    `s` is the difference of two gamma variables' logs. This is the expansion of Cornish and Fisher
    (1938), from its first five cumulants.
    """
    p = 1.0 / a
    q = 1.0 / b
    mean = (q - p) * (0.5 + (p + q) / 12.0)
    variance = p * (1.0 + p * (0.5 + p / 6.0)) + q * (1.0 + q * (0.5 + q / 6.0))
    sd = sqrt(variance)
    third = (q * q * (1.0 + q) - p * p * (1.0 + p)) / (variance * sd)
    fourth = (p * p * p * (2.0 + 3.0 * p) + q * q * q * (2.0 + 3.0 * q)) / (variance * variance)
    fifth = 6.0 * (q * q * q * q - p * p * p * p) / (variance * variance * sd)
    zz = z * z
    w = z + third * (zz - 1.0) / 6.0
    w += z * (fourth * (zz - 3.0) / 24.0 - third * third * (2.0 * zz - 5.0) / 36.0)
    w += fifth * ((zz - 6.0) * zz + 3.0) / 120.0 - third * fourth * ((zz - 5.0) * zz + 2.0) / 24.0
    w += third * third * third * ((12.0 * zz - 53.0) * zz + 17.0) / 324.0
    return mean + sd * w


@shared
def ordered_beta_quantile(u: float, a: float, b: float) -> float:
    """Return the quantile of `s`, for `a <= b`.

    It uses Halley's method on the log of the nearer tail, and bisects if a step leaves the bounds.
    """
    if a > LARGE_SHAPE:
        return large_beta_quantile(normal_quantile(u), a, b)
    peak = beta_peak(a, b)
    # The density lies below its two asymptotes, whose quantiles have closed forms.
    low = (log(u * a) - peak - (a + b) * log1p(a / b)) / a
    high = (peak + (a + b) * log1p(b / a) - log((1.0 - u) * b)) / b
    if b > 1000.0:
        high = min(high, log((a + 12.0 * sqrt(a) + 50.0) / a) + 0.4)
    s = low
    if a >= 1.0:
        s = min(max(large_beta_quantile(normal_quantile(u), a, b), low), high)
    elif b < 1.0 and u * (a + b) > b:
        s = high
    is_upper = u > 0.5
    target = log(1.0 - u if is_upper else u)
    for _ in range(100):
        tail, density, density_slope = beta_tail(a, b, peak, s, is_upper)
        excess = tail - target
        if (excess > 0.0) == is_upper:
            low = s
        else:
            high = s
        slope = exp(min(max(density - tail, -600.0), 600.0)) * (-1.0 if is_upper else 1.0)
        step = -excess / slope
        curve = 0.5 * step * (density_slope - slope)
        step /= min(max(1.0 + curve, 0.5), 2.0)
        if fabs(curve) < 1e-5 and fabs(excess) < 1e-5:
            return s + step
        if high - low <= 1e-14 * fabs(s):
            break
        s = s + step if s + step > low and s + step < high else 0.5 * (low + high)
    return s


def beta_quantile(u: float, a: float, b: float) -> float:
    s = ordered_beta_quantile(u, a, b) if a <= b else -ordered_beta_quantile(1.0 - u, b, a)
    odds = a / b * exp(min(s, 600.0))
    return odds / (1.0 + odds)


def gamma_quantile(u: float, shape: float) -> float:
    """Return the quantile of a gamma distribution with a scale of 1."""
    return shape * exp(ordered_beta_quantile(u, shape, HUGE_SHAPE))


@shared
def is_past_quantile(u: float, a: float, b: float, odds: float) -> bool:
    """Return whether a beta variable's odds are below `odds` with a chance of at least `u`."""
    s = log(odds * (b / a))
    if min(a, b) > LARGE_SHAPE:
        return s >= large_beta_quantile(normal_quantile(u), a, b)
    is_upper = u > 0.5
    is_swapped = a > b
    tail, _, _ = beta_tail(
        min(a, b), max(a, b), beta_peak(a, b), -s if is_swapped else s, is_upper != is_swapped
    )
    return tail <= log(1.0 - u) if is_upper else tail >= log(u)


def chance_of_none(size: float, odds: float, is_binomial: bool) -> float:
    """Return the chance that a count is 0, given the arguments of `count_quantile`."""
    if not (is_binomial and size < float(1 << EXPONENT_BITS)):
        return exp(-size * log1p(1.0 / odds))
    chance, power = 1.0, odds / (1.0 + odds)
    for bit in range(EXPONENT_BITS):
        chance *= power if int(size) >> bit & 1 == 1 else 1.0
        power *= power
    return chance


@shared
def count_quantile(u: float, mean: float, size: float, odds: float, is_binomial: bool) -> float:
    """Return the least count whose cumulative chance reaches `u`, as a float.

    The distribution is a binomial of `size` trials, or a negative binomial of dispersion `size`.
    `odds` are those against the outcome that is counted. A small mean is inverted by summing the
    chances, and a large one by a search.
    """
    most = size if is_binomial else 1e15
    if mean < 0.4 * MAX_SUMMED_TERMS:
        factor = 1.0 / odds if is_binomial else 1.0 / (1.0 + odds)
        term = chance_of_none(size, odds, is_binomial)
        remaining = u - term
        count = 0.0
        while remaining > 0.0 and count < min(most, MAX_SUMMED_TERMS):
            term *= factor * (size - count if is_binomial else size + count) / (count + 1.0)
            count += 1.0
            remaining -= term
        # Far up the tail, what is left is mostly rounding.
        if remaining <= 0.0 and u < 0.999999:
            return count
    # From a guess, strides double until they pass the answer, and then halve.
    dispersion = odds / (1.0 + odds) if is_binomial else 1.0 + 1.0 / odds
    z = normal_quantile(u)
    guess = mean + sqrt(mean * dispersion) * z
    if size >= 1.0:
        guess += (2.0 * dispersion - 1.0) * (z * z - 1.0) / 6.0
    too_few = -1.0
    enough = most
    count = min(max(floor(guess + 0.5), 0.0), most - 1.0)
    stride = 1.0
    while enough - too_few > 1.0:
        if is_past_quantile(u, size - count if is_binomial else size, count + 1.0, odds):
            enough = count
            count -= stride
        else:
            too_few = count
            count += stride
        stride *= 2.0
        if count <= too_few or count >= enough:
            count = floor(0.5 * (too_few + enough))
    return enough


def binomial_quantile(u: float, n: int, p: float) -> int:
    rarer = min(p, 1.0 - p)
    count = 0
    if n > 0 and rarer > 1e-100:
        size = float(n)
        odds = (1.0 - rarer) / rarer
        count = int(count_quantile(1.0 - u if p > 0.5 else u, size * rarer, size, odds, True))
    return n - count if p > 0.5 else count


def negative_binomial_quantile(u: float, mean: float, k: float) -> int:
    """Return the quantile of a negative binomial with this mean and the dispersion `k`."""
    return int(count_quantile(u, mean, k, k / mean, False)) if mean > 1e-100 else 0
