"""What one answer teaches of the population between refreshes."""

from streampref.choices import priors
from streampref.choices.kernels.arrays import ChoiceArrays, live_appeal, live_shift
from streampref.choices.kernels.cache import MOST_WIDTH, shape_of
from streampref.choices.kernels.filter import multiply, noise_of
from streampref.choices.kernels.forecast import live_mean
from streampref.choices.kernels.likelihoods import at_site, observe, repeated
from streampref.choices.kernels.propagation import project_path, settle
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.vectors import add_scaled, dot
from streampref.items.weights import teach_weights


@subkernel
def _teach_offset(arrays: ChoiceArrays, variant: int, pull: float, information: float) -> None:
    offset = arrays.live.offsets[arrays.items.variants[variant].item_row]
    variance = 1 / (arrays.offset_precision + offset.precision)
    offset.mean += variance * pull
    offset.precision += information / max(1 - information * variance, 1 - priors.MOST_EXPLAINED_OF_OFFSET)


@subkernel
def _teach_weights(arrays: ChoiceArrays, variant: int, pull: float, information: float) -> None:
    if len(arrays.live.weights):
        items = arrays.items
        teach_weights(items.columns, arrays.live.weights, items.sparse, variant, pull, information)


@subkernel
def teach_population(
    arrays: ChoiceArrays,
    slot: int,
    a: int,
    b: int,
    kind: int,
    weight: float,
    strangers: bool,
    shift: float,
    shift_variance: float,
) -> None:
    """After `absorb`, update each cluster by the user's membership, then offsets and features' weights.

    The comparison sees a cluster's mean through the user's gain g. With that mean's covariance S:
    move += slope S g, and S -= S g g' S curvature / (1 + curvature g' S g).
    """
    prior, cache, live, state = arrays.prior, arrays.cache, arrays.live, arrays.cache.slots[slot]
    width, span = shape_of(prior)[1], min(live.covariances.shape[1], MOST_WIDTH)
    by_site, weight = state.site <= state.sites, min(weight, priors.HEAVY)
    noise, pull, information = 0.0 if by_site else noise_of(kind) + shift_variance, 0.0, 0.0
    for c in range(len(prior.means)):
        share = state.membership[c]
        if share > priors.LEAST_TEACHING:
            mean, variance = live_mean(arrays, c) + shift, cache.steps[c].variance + noise
            if by_site:
                observed = at_site(cache.sites[c, state.site - 1], mean, variance)
            else:
                observed = observe(kind, mean, variance, prior.ties)
            _, slope, curvature = repeated(
                observed, weight, variance, variance if strangers and weight != 1 else noise
            )
            slope, curvature, uncertainty = share * slope, share * curvature, 0.0
            if c < len(live.moves):
                multiply(live.covariances, c * span * span, cache.gains[c], prior.dims, span, cache.x, 0)
                uncertainty = max(dot(cache.x, 0, cache.gains, c * width, span), 0.0)
            # The variance above allows for the population's uncertainty once, not for each of the repeats.
            damping = 1 / (1 + curvature * (uncertainty + shift_variance) * max(1 - 1 / weight, 0.0))
            if c < len(live.moves):
                add_scaled(live.moves, c * width, slope * damping, cache.x, 0, span)
                most = priors.MOST_EXPLAINED_OF_MEAN / (uncertainty + 1e-30)
                shrink = -min(curvature / (1 + curvature * uncertainty), most)
                for i in range(prior.dims):
                    add_scaled(live.covariances, (c * span + i) * span, shrink * cache.x[i], cache.x, 0, span)
            pull, information = pull + slope * damping, information + curvature
    if by_site:
        return
    if arrays.items.variants[a].item_row != arrays.items.variants[b].item_row:
        _teach_offset(arrays, a, pull, information)
        _teach_offset(arrays, b, -pull, information)
    # Both sides must move by the same variances, so that the features that they share stay put.
    _teach_weights(arrays, a, pull, 0.0)
    _teach_weights(arrays, b, -pull, information)
    _teach_weights(arrays, a, 0.0, information)


@kernel
def teach_alternatives(arrays: ChoiceArrays, slot: int, count: int, weight: float) -> None:
    """Update the offsets and features' weights of the path's items by the whole answer at once."""
    cache, variants, likeliest = arrays.cache, arrays.items.variants, 0
    for c in range(len(arrays.prior.means)):
        if cache.slots[slot].membership[c] > cache.slots[slot].membership[likeliest]:
            likeliest = c
    differ = False
    for j in range(count):
        differ |= variants[cache.path[j].a].item_row != variants[cache.path[j].b].item_row
    if not (differ or len(arrays.live.weights)):
        return
    project_path(arrays.prior, cache, slot, arrays.items.vectors, count, arrays.live.moves)
    for j in range(count):
        link = cache.path[j]
        cache.sites[likeliest, j].prior_mean += live_shift(arrays, link.a, link.b)[0] - link.shift
    for one in range(count + 1):
        item = cache.alternatives[one]
        precision = arrays.offset_precision + arrays.live.offsets[variants[item.variant].item_row].precision
        item.offset_variance = differ / precision + live_appeal(arrays, arrays.items.sparse, item.variant)[1]
    settle(cache, likeliest, count)
    weight = min(weight, priors.HEAVY)
    for one in range(count + 1):
        item = cache.alternatives[one]
        pull = (item.pull / item.precision - item.mean) / item.variance
        information = (1 - 1 / (item.precision * item.variance)) / item.variance
        repeats = weight / (1 + max(weight - 1, 0.0) * information * item.offset_variance)
        if differ:
            _teach_offset(arrays, item.variant, repeats * pull, repeats * information)
        _teach_weights(arrays, item.variant, repeats * pull, repeats * information)
    for one in range(count + 1):
        cache.alternatives[one].offset_variance = 0.0
