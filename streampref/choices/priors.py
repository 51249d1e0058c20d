"""The choice model's priors and thresholds. Variances are in units of the noise of one pair.

docs/methods.md has the equations that they enter. Costs are nominal microseconds, and decide only at which
event a refresh lands.
"""

import math
from typing import NamedTuple

import numpy as np

# The kernels that make up an item's vector, and the levels of the hierarchy.
KINDS = 5
LINEAR, SMOOTH, IDENTITY, FACTORS, QUALITY = range(KINDS)
COMMON, BETWEEN, PERSONAL = range(3)  # shared by everyone, by a cluster, or by no one


class Scales(NamedTuple):
    kernels: np.ndarray  # (levels, kinds)
    item_effect: float
    offset: float


# Self-tuning starts from, and is drawn back to, one of two pictures of a population: a single crowd whose
# members differ widely, or one or more clusters whose members are much alike.
BROAD = Scales(np.array([[4, 0.25, 0.3, 0.3, 0.3], [1, 1, 1, 1, 1], [3, 0.3, 0.45, 1, 0.05]]), 0.45, 0.3)
TIGHT = Scales(
    np.array([[4, 0.1, 0.05, 0.3, 0.3], [20, 0.2, 0.2, 10, 0.1], [0.25, 0.01, 0.01, 0.1, 0.02]]), 0.01, 0.03
)
USUAL_TRAIT = 0.03  # the variance of the effect of a user's feature on their taste
MOST_TILT = 8.0  # the log odds by which a user's features can favour a cluster
POOLED_VARIATION = 1e-4  # the share of BROAD's personal variance that is left where no answer has a user

# Likelihoods
LAPSE = 0.003  # the chance of a slip in a pair, so that one careless click cannot overturn a taste
ORDER_NOISE = 0.01  # of one comparison in a pick or a ranking, beyond the noise of its two alternatives
LEAST_GAP_VARIANCE = 0.25  # of a difference, while a share is conditioned on beating rival after rival
MOST_RANKED = 128  # a longer ranking is learned as several, of items drawn at random
MOST_DENSE = 12  # the comparisons of an answer that is settled with their full covariance
MOST_PASSES = 30  # over an answer's comparisons
SETTLED_GAP, SETTLED_DENSE_GAP = 0.02, 0.1  # the move that ends them, in standard deviations
FIRST_TIE_WIDTH = 0.1  # until a refresh has seen a tie
LEAST_TIE_WIDTH, MOST_TIE_WIDTH = 0.01, 20.0
MOST_TIED = 0.9  # a larger share of ties counts as this
MOST_SINCERE = 0.5  # the share of ties that are put down to closeness, if all users tie equally often
TIE_HABIT = 0.025  # the correlation between one user's ties at which half as many are
HABIT_PRIOR_PAIRS = 1000  # the weight of the prior on that correlation

# Weights
LEAST_WEIGHT = 1e-6
HEAVY = 10.0  # the most that the population takes in at once; the rest waits for a refresh
MOST_REPEATS = 50.0  # one person's choice counts at most this many times
MOST_STRANGERS = 10_000.0  # one anonymous answer stands for at most this many people
USUAL_TOTAL = 100  # where one would stand for more, the median total is scaled down to this
FEW_HEAVY = 0.1  # where fewer than this share of answers are heavy, they count HEAVY times the others

# One update
NEGLIGIBLE_MEMBERSHIP = 1e-5  # below this, a cluster is no longer followed for a user
LEAST_TEACHING, LEAST_SWEPT = 0.02, 2e-3  # the membership that moves a cluster online, and in a refresh
# The share of the variance that one comparison may remove: in a user's filter, a cluster's mean, an offset.
MOST_EXPLAINED, MOST_EXPLAINED_OF_MEAN, MOST_EXPLAINED_OF_OFFSET = 0.995, 0.99, 0.5

# Calibration
CALIBRATION_SPAN = 3000.0  # about how many of the latest choices it rests on
SHARPNESS_INERTIA, LAPSE_INERTIA = 30, 5000  # prior precisions
LEAST_SHARPNESS, MOST_SHARPNESS = 0.5, 1.5
LEAST_LAPSE, MOST_LAPSE = 2e-4, 0.1
FIRST_OWN_SHARE, MOST_OWN_SHARE, OWN_SHARE_INERTIA = 0.3, 1.5, 5.0  # how far a user's record is heeded
OWN_CALIBRATION_SPAN, OWN_SHARPNESS_INERTIA = 256.0, 12.0  # of one user's factor on the sharpness
LEAST_OWN_SHARPNESS, MOST_OWN_SHARPNESS = 0.2, 1.5
PRIOR_SHOWN = 3.0  # pairs of average items, with which each user's average of what they were shown begins
MOST_EXPOSURE, EXPOSURE_INERTIA = 3.0, 8.0  # of the weight of that average in their taste

# Changes of taste
ALARM = 6.0  # the log odds for a coin against the model at which a user's taste counts as changed
MOST_SURPRISE = ALARM / 2.5  # what one choice can add to them, so that no two alone raise the alarm
CHANGED_SHARE = 0.2  # the prior odds that the new taste is like no cluster's
MANY_CHANGES = 10  # this many recent alarms bring the next refresh forward

# When a refresh starts, and how it is spread over the comparisons that follow
GROWTHS = (0, 1.2), (4000, 1.3), (16_000, 1.6)  # of the stream between refreshes, from each length on
FIRST_GAP, LEAST_GAP = 8, 60  # the least gap is the stream's length plus the first, up to the second
REFRESHES_A_WINDOW = 3
HURRY = 6  # many changes of taste cut the gap to this fraction
URGENT_SHARE = 20  # a heavy answer waits for this fraction of the stream's length
TICK = 2048  # comparisons between checks for many changes
SLICE_COST, URGENT_SLICE_COST = 4000.0, 40_000.0  # what one call may run
SLICES, HURRIED_SLICES = 256, 1024  # would fit before the next refresh; fewer leave more room for queries
LEAST_PACE, MOST_PACE = 16, 512  # comparisons between slices
COPY_COST, DATA_COST, ROUND_COST, OFFSETS_COST = 0.04, 0.05, 0.05, 0.03  # for each comparison
SWEEP_COST, GRAM_COST, CARRY_COST, SVD_COST = 0.25, 0.15, 0.05, 0.01  # the same; by cluster or by factor
VECTOR_COST, WHITEN_COST, EMBED_COST = 0.3, 0.2, 0.02  # for each variant; for each of its coordinates
KEY_COST, TASTE_COST = 10, 3  # for each feature that is encoded; for each taste that k-means groups
ROUND_OVERHEAD, OFFSETS_OVERHEAD, SVD_OVERHEAD, BASIS_OVERHEAD, KMEANS_OVERHEAD = 700, 200, 100, 2000, 3000

# Item vectors
STALE_GROWTH, STALE_CHANGES = 2, 1.25  # they are chosen anew when the stream, or its features, have so grown
BASIS_SAMPLE = 384  # the items or users that they are fitted to
MOST_TRAITS = 16  # coordinates for a user's features
MOST_DIMS, MOST_DIMS_WITHOUT_FEATURES = 48, 64  # within which every item gets a column of its own
OFTEN = 0.05  # an item with this share of all appearances gets one, however large the catalogue
FEW_APPEARANCES = 5
FEW_DIMS = 8  # features that give fewer coordinates than this are helped out by factors
MOST_FACTORS, BORROWED_FACTORS = 8, 4  # of who liked what; of the rater's
FACTOR_COMPARISONS, POWER_STEPS = 2000, 5  # the least window for factors, and their iterations
NOISE_MARGIN = 1.2  # by which a factor must exceed the strongest one of random signs
CARRY_RIDGE, CARRY_VARIANCE = 0.01, 1e-3  # when tastes move to new vectors, as shares of the prior's

# The weights of features that the vectors cannot hold
USUAL_WEIGHTS = 1.0  # the variance of the utility that they give
COLUMN_SAMPLE = 300_000  # the feature values from which the columns are chosen
MOST_RESCALING = 10.0  # of a column, for its weight to be carried over
PROBES, MOST_PRODUCTS, SOLVED = (
    2,
    30,
    1e-4,
)  # of conjugate gradients; the share of the residual that ends them
PRODUCT_COST, PRODUCT_OVERHEAD = 0.005, 150  # for each entry of a matrix

# Expectation-maximisation
MOST_ROUNDS, URGENT_ROUNDS, ROUNDS_AFTER_SEARCH = 30, 10, 2
SMALL_WINDOW, URGENT_SHRINKAGE = 200, 0.25  # a small urgent fit starts from this share of the old one
CONVERGED, CONVERGED_SHARE = 0.05, 1e-4  # the rise in log evidence that ends the rounds: absolute, relative
OVERSHOT, OVERSHOT_SHARE = 5, 0.1  # the fall that halves a step
TRUST = 2.0  # the most that one step moves the means, in variances of the telling comparisons
LOG_SPREAD = 1.3  # the prior standard deviation of the logarithm of a learned variance
LEAST_SCALE, MOST_SCALE = 1e-3, 1e2  # of a learned variance, over its usual value
# The same for personal variances, as logarithms. Choices without noise would raise them for ever.
LOWEST_LOG, HIGHEST_LOG = math.log(1e-3), math.log(30)
RELEVANCE_SPREAD = 0.9  # the prior standard deviation of the log of one feature's factor on them
PRIOR_USERS = 35.0  # how many users the kernels' shape of the personal covariance is worth
KNEE = 0.5  # past this, an eigenvalue of its bend costs in proportion to its size, and not to its square
MOST_BEND, BEND_BARRIER = 4.0, 10  # past the first, an eigenvalue is pulled back this much harder
CAUTION = 0.1  # the share of EM's curvature, a safe bound, that is mixed into an estimate of the true one
LONE_PAIR_CAUTION = 0.3  # the same where each user answers one pair; with one pick it is all
LEVERAGE_ROOM, LEVERAGE_SLACK = 2.0, 0.05  # what is measured counts up to this multiple of theory, plus this
MOST_LEVERAGE = 0.5  # the share of a choice that the means and offsets can have taken up
# How much of Laplace's cost a model pays for its freedom, since the method overcharges a posterior as skewed
# as a probit's. A sample pays down to the second share of that, since the whole window can afford more.
COMPLEXITY_WEIGHT, LEAST_SAMPLE_WEIGHT = 0.6, 0.7

# The search for clusters
YOUNG = 10_000  # a shorter stream with several clusters is searched at every refresh
SEARCH_GROWTH, SETTLED_SEARCH_GROWTH = 2, 4  # of the stream between other searches
SETTLED_SHARE = 0.05  # clusters that leave less than this share of the disagreement can hardly hide others
FEW_USERS, USERS_A_CLUSTER, TELLING_SHARE = 12, 4, 3  # the last: this fraction of all choices must be telling
TELLING_LENGTH, THOROUGH_TELLING_LENGTH = 4, 2  # fewer choices cannot tell clusters from one broad crowd
LEAST_SAMPLE, MOST_SAMPLE, SAMPLE_SHARE = 2500, 20_000, 50  # comparisons, plus this fraction of the stream
THOROUGH_SAMPLE, SAMPLED_LENGTH, FORMER_TASTE_ODDS = 8000, 16, 0.05  # each user's last; of a changed taste's
SEARCH_ROUNDS, THOROUGH_SEARCH_ROUNDS, SAMPLE_ROUNDS = 8, 20, 3  # for a candidate; to adapt to a sample
RETRIED_WINDOW, MOST_TRIES, THOROUGH_BREADTH = 1500, 6, 3  # small windows have many optima, and are cheap
MORE_CLUSTERS, CLUSTERS_TRIED = 4, 8  # k-means goes this far past the present count, and at least this far
KMEANS_AXES, KMEANS_CANDIDATES, KMEANS_STEPS = 12, 8, 4
LEAD, LEAD_SHARE = 1.0, 1e-3  # the log evidence by which more clusters must win, and fewer may lose
TIGHT_LEAD = 5.0  # taking people to be alike when they are not costs more than the reverse
BROAD_SLACK = 1.1  # one cluster of the other kind is tried unless a broad one scores this much worse
NEW_GROUP_HOPE, HOPE = 2.0, 0.1  # the share of the bar that a candidate may be short of, and still go on
CANDIDATE_CONVERGED, CANDIDATE_CONVERGED_SHARE = 0.1, 3e-4
LEAST_MEMBERS, LEAST_PURITY = 1.5, 0.15  # of a cluster; how much surer than a stranger its members are of it
UNSHRINK = 4  # clusters lie further apart, in variance, than their users' posterior tastes do

# Segments of one broad cluster
DISAGREEMENT, KEPT_SHARE = 0.15, 0.8  # the share of pairs that two must order differently; of it, to stay
SEGMENT_USERS, MOST_SEGMENTS, SEGMENT_SAMPLE = 20, 4, 1000
LEAST_APART = 0.5  # the typical amount by which two must differ on the gap between two items
DISTINCT = 4.5  # groups this many of their deviations apart are real; the halves of a normal are 2.7 apart
DISTINCT_ANSWERS = 8  # with fewer from each user, estimated tastes bunch whatever the true ones do
MEMBERSHIP_DRAWS = 1000
MOST_PROFILED = 10_000  # of more users than this, a sample describes the segments

# Queries
CANDIDATES, MOST_CANDIDATES = 40, 64  # `next_pair` weighs every pair of this many items; `next_pairs` of more
APART = 0.5  # the share of an item's variance that must be its own for a user to be asked as the crowd is
MOST_TALLIED = (
    256  # for the crowd it weighs every pair of a catalogue up to this size, by the votes themselves
)
PAIRS_IN_FLIGHT = 256  # the latest pairs since the last vote, which the crowd is not given again
MOST_MATCHING, MATCHING_CAUTION = 0.9, 4  # its gaps count by the first, times this power of their reliability
GREED = 12.0  # the crowd's pairs are drawn by this power of what they would teach
LOGIT_PER_PROBIT = 1.7


# The leaderboard, in log odds
class Coarseness(NamedTuple):
    panels: int  # into which the voters are dealt; a power of two
    width: float  # of a bin of what the controls add


SCORE_VARIANCE = (
    4.0  # of a score, or of the effect of a standardised control; it keeps an unbeaten item's finite
)
RANKED_RIVALS = 8  # a long ranking becomes this many pairs for each of its items
MOST_CONTROL_LABELS = 32  # the first that are seen; any others count as one
USUAL_CONTROL, CONTROL_FENCE = (
    0.95,
    5.0,
)  # a quantile of a control's differences, and its multiple that is wild
LEAST_DISPERSION = 0.05  # the variance of a vote, as a share of what it would be with no ties
MOST_VOTER_LEVERAGE = 0.5  # the share of a voter's deviation that the fit is taken to hide
FEW_VOTERS = 10  # past this many in effect, an item's interval rests less and less on the other items' voters
SOLE_VOTER = 0.9  # with this share of an item's votes, a voter has too few others to differ from
USUAL_DISAGREEMENT = 0.1  # the variance of a score among voters for which its estimate is most precise
MOST_TOTALS = 1 << 18  # the rows in which the votes from before the window are summed
TOTALS = [Coarseness(64, 0.5), Coarseness(32, 0.5), Coarseness(16, 1), Coarseness(8, 2), Coarseness(4, 4)]
COARSER_GAIN = 1.3  # totals are made coarser only while they have this many times the rows of the coarsest
LIFT_SAMPLE = 30_000  # the votes from which the controls' effects are judged, to choose the bins
LOGISTIC_DAMPING = 0.346  # (16 √3 / 15π)², from the normal distribution that is nearest to the logistic

# Survey findings. Tastes are for a label, or for two standard deviations of a number within a task.
USUAL_MEAN, USUAL_SPREAD = 2.0, 0.5  # the prior means of the scales of the population's means and spreads
LEAST_TASTE_SCALE, MOST_TASTE_SCALE = 0.02, 10.0
THIN_ANSWERS = 3  # fewer than this from each person hardly show the spread
MOST_CLASSES, LEAST_CLASS, CLASS_PACE = 6, 10, 10  # of people who stand apart; people; sweeps between draws
GAP_SHARE, GAP_CHANCE = 0.08, 0.01  # at most so many lie between two classes; the level of that test
MEAN_FREEDOM = 4  # of the Student's t that is a mean's prior
TASTE_FACTORS = 4  # along which tastes vary together
TIE_PRECISION = 1.0  # of the half-normal priors on a tie's width and on the odds of a lapse
OVERSHOOT = 1.9  # a Gibbs step goes this many times the way to the conditional mean
FRESH_NOISE = math.sqrt(1 - (OVERSHOOT - 1) ** 2)  # which keeps the conditional variance
BLUR = 0.1  # the most by which a utility misses the quantile opposite its own
SETTLING = 30  # sweeps before the first that stretches all utilities
TIE_PACE, SCALE_PACE = 8, 3  # sweeps between draws of what a tie means, and of the priors' scales
MOST_SURVEY_COLUMNS, EMBEDDING_AXES = 512, 16  # the commonest numbers, labels and tags; of each embedding
MOST_CONSTANTS = 40  # up to this many named items get a part-worth each, and more get offsets
FENCE = 20.0  # a number's range ends within this many typical deviations of its median
REACH, WILD = 2.0, 30.0  # so many ranges past that, it is clipped; it counts as missing
SURVEY_SAMPLE, MOST_ENTRIES = 2000, 2_000_000  # the rows that shape the columns; the values that choose them
USUAL_FACTOR, FACTOR_PRECISION = 1.7, 30.0  # the prior on the factor to the logit scale
ROW_COST, CELL_COST, SCORE_COST = 0.04, 0.0008, 0.018  # in a sweep: a row, its columns, a person's scores
MOST_SWEEP_COST, SAMPLING_COST = 6000.0, 1.6e6  # a dearer window is sampled; past the second, fewer sweeps
LEAST_SWEEPS, MOST_SWEEPS = 600, 1200  # of which the first quarter is thrown away
TINY_SWEEPS = 200  # a tiny survey mixes fast, and gets at most these and one for every two rows
LEAST_PEOPLE = 200  # a sample cuts long histories short before it has fewer people than this
TASTE_PACE, FACTOR_PACE, OFFSETS_A_PACE = 3, 150, 5000  # sweeps between the draws that are kept
OWN_SETTLING, OWN_SWEEPS, OWN_ROWS, OWN_BATCH = 30, 150, 1024, 4000  # for the users outside the sample
KEPT_PEOPLE, KEPT_TASTES = 200, 16_000  # of each such draw, for markets: people; people times columns
OWN_REPEATS = 40  # simulated picks for each draw of one user's taste
TAILS = (0.02, 0.98)  # the quantiles of a 95% interval, with room for the error of so few draws
THIN_TAILS = (0.01, 0.99)  # for part-worths from thin answers, whose scale rests partly on the prior
MARKET_DRAWS, MARKET_CELLS, LEAST_MARKET = 300, 12_000, 200  # simulated people, times items; people
