"""The rating model's priors and thresholds. Ratings and variances are in standard deviations of the ratings.

docs/methods.md has the equations that they enter. Costs are nominal microseconds, and decide only at which
rating a refresh lands.
"""

# Where self-tuning starts. The groups are the level, the two moods, bias, popularity, who liked it, who rated
# it, features and the higher terms.
FIRST_VARIANCES = 0.1, 0.03, 0.03, 0.1, 0.012, 0.05, 0.1, 0.05, 0.02
FIRST_NOISE, FIRST_BIAS_VARIANCE = 0.55, 0.2
MOOD_FADES = 0.7, 0.97  # what is left of each after a rating

# Its bounds and steps
LEAST_VARIANCE, MOST_VARIANCE, LEAST_NOISE = 1e-3, 3.0, 0.002
LEAST_DRIFT, MOST_DRIFT, DRIFT_RATE = 1e-4, 0.05, 4  # the share of a taste that fades with each rating
MOST_TILT = 2  # the log of a term's variance over its group's
LARGEST_STEP, NOISE_DAMPING = 0.5, 0.7  # in logarithms
# How much evidence, in ratings, halves a step.
GROUP_INERTIA, TERM_INERTIA, NOISE_INERTIA = 30.0, 15.0, 50.0
CORRECTION_INERTIA, AFFINITY_INERTIA, LEVEL_RULE_INERTIA = 80.0, 40.0, 5.0
TILT_MEMORY, MEMORY = 0.9, 0.8  # what a refresh keeps of the tilts, and of the other sums
LARGEST_ERROR = 5.0  # that enters those sums
OWNER_NOISE_SHARE = 0.25  # of the noise, stands in for the polynomial's variance in their weights

# One owner's filter
RECENT_FADE = 0.9  # of the sum of the latest changes in the weights
TYPICAL_RATINGS = 8.0  # an owner counts as typically noisy until they have given about this many
MOST_MISFIT = 9.0  # one rating's squared error over its variance
ALARM, MOST_SURPRISE = 6.0, 3.5  # the log odds at which a taste counts as changed; those from one rating
SURPRISE_RATE = 0.1  # of the moving average of a subject's errors
MOST_BIAS_PRECISION = 4000.0  # a bias rests on the last few thousand ratings, so that it can drift

# The correction's covariates. Their scales only make them about equal in size, since one penalty serves all.
SESSION_GAP = 10  # an owner's ratings that are fewer events apart than this were given together
COVARIATE_BOUND, MOST_NOISINESS = 2.5, 4.0
LAST_RATING_SCALE, CUBE_SCALE, AFFINITY_SCALE = 0.3, 0.5, 3
EXPOSURE_PRIOR = 2  # ratings of an average subject that are added to what an owner has rated

# The predictive distribution is kept as wide as makes its 90% interval miss 10% of ratings.
QUANTILE, MISSES = 1.6448536, 0.1
LEAST_WIDENING, MOST_WIDENING = 0.01, 10.0
WIDENING_RATE, EARLY_RATE, EARLY_RATINGS = 0.003, 4, 20  # the first, plus the second / (clock + the third)

# The probabilities of the levels
HABIT_TRUST = 0.5  # how much of the owner's own habit goes in; a 0/1 target is noisier than a rating
LEVEL_FLOOR = 0.1  # no level starts below this fraction of its share of all ratings
MEAN_SLACK, VARIANCE_SLACK = 0.01, 1.0  # how readily each predicted moment gives way
END_SLACK = 0.03  # of a step between levels: how far their mean stays from the end of the range

# The scale
ABSURD = 1000.0  # ratings this many typical deviations from the median are outliers, even if they are many
TRIMMED_SHARE = 50  # this fraction at each end is left out of the span
FENCE, SMALL_SAMPLE_FENCE = 2, 200  # outliers lie this many spans out, plus the second / the sample's size
FURTHEST, FURTHEST_SHARED = 100.0, 10.0  # a standardised rating; a bias from another shard
SCALE_SLACK = 0.1  # centre and spread stay as they are until they are off by this many spreads
SCALE_BREAK = 3.0  # what was learned on a scale that was off by this factor is worthless
FAR_OUT = 10.0  # typical deviations from the median, past which ratings are asked for an explanation
FOREIGN_SHARE = 0.4  # of an owner's ratings in a sample are that far out, if they have a scale of their own
OWN_SCALE_LEAD = 3  # outliers over other ratings, for an owner who began on the common scale
LEAST_CODES, MOST_CODES = 3, 2  # how often a code is given; how many values can be codes
TAIL_SHARE = 0.3  # of those far out: if so many have no explanation, they are a tail, and so are the rest
ON_THE_WAY = 0.4, 0.9  # no other rating lies this far along the way from the median to a code

# A subject's run of rare ratings
RARE = 4.0  # the distance from the centre
AGREEMENT, STRAY_AGREEMENT = 1.25, 4.0  # the factor within which two such distances agree; for strays
BELIEF, RUN_LAPSE = 12.0, 0.05  # the log odds at which it is believed; the chance of another kind of rating
RARE_RATE, LEAST_RARE_CHANCE = 0.05, 0.01  # of the moving share of rare ratings among the other subjects'
LEAST_RUN, LONGEST_RUN = 4, 200.0  # ratings, for it to be believed in hindsight; the most in its mean
APART_REACH = 2.5  # the deviations that its levels span each way

# A change of scale
CHANGED_SQUARE, SUSPICION = 2.0, 60.0  # Page's test: the mean square that it looks for, and its threshold
LEAST_CHANGED, LONGEST_SUSPICION, EARLY_SUSPICION = 128, 16_384, 16  # ratings
WITNESSES, MOST_OF = 24, 0.75  # it must show in so many owners and subjects, or in this share of them all
OUTSIDE_SHARE, ONE_VALUE = 0.4, 0.8  # of the new ratings leave the old range; of these, a code's share
SHRUNK_SPAN = 0.55  # or else the new range is at most this much of the old

# A sorted stream
LEAST_MOVES, CONTRARY_MOVES = 30, 0.1  # rises and falls for a verdict; the share that may go the other way
LEAST_ONE_WAY = 16  # or this many, if none does
LONGEST_DOUBT = 4096  # ratings for which a verdict waits, while the few moves so far all go one way
RETURNS, LEAST_GROUPS = 0.002, 8  # when grouped, the share of ratings that go back to a subject; the subjects
ORDERED_SHARE, HELD_OUT = 0.2, 0.1  # of the window, past which order is ignored; then held out, for tuning
MOST_LEVERAGE = 0.8  # of a rating on its owner's polynomial, when it measures a bias

# What owners' features say of their weights
MOST_OWNER_TRAITS = 64
OWNER_EFFECT_VARIANCES = 1e-3, 1e4, 29  # the least, the most and how many are tried, over a weight's own
RESTATING_PENALTY = 0.1  # ridge, when the effects are carried over to the new vectors

# The subjects' vectors
BIAS_PENALTIES = 1.0, 150.0, 6.0  # ridge, on the intercept, each collaborative column and each trait
LIKED_PENALTIES = 10.0, 6.0, 4.0
POPULARITY_UNIT = 0.3  # of the log count, in those regressions
FEW_RATINGS = 5.0  # damps the SVD's weight of an owner with a short history
VARIABLE_BOUND = 3.0  # in standard deviations, or a rare item would rule the high powers
TERM_FLOOR, FEATURE_FLOOR = 0.01, 0.05  # added to a variance, so that what hardly varies stays small
OVERSAMPLING = 4  # spare columns of the power iteration, which speed up the convergence of the others
MOST_TRAITS = 32  # coordinates for an item's features
SAMPLE_ROWS, SAMPLE_ENTRIES, SAMPLE_RATINGS = 2048, 100_000, 2048  # to fit the encoder and the scale to
SAMPLE_HISTORIES = 32_768  # the ratings in a sample of whole histories

# The weights of all the features, beyond the traits
LEAST_WEIGHED, WEIGHED_ENTRIES = 32, 1_000_000  # they are fitted to this many subjects or more, and values
WEIGHING_STEPS, WEIGHING_FOLDS = 10, 4  # the most steps; one in this many subjects is held out to choose
LEAST_WEIGHING_GAIN = 4.0  # twice the log likelihood of the held-out biases must rise by this

# When a refresh starts, and how it is spread over the ratings that follow
GROWTH, LEAST_GAP, REFRESHES_A_WINDOW = 1.2, 256, 4  # of the stream between refreshes
QUICK_ROWS, SLOW_GROWTH = 2048, 3  # with more subjects, the first gaps are up to this many times as long
LONGEST_PAUSE = 1024  # ratings between two looks for a change of scale
SLICE_COST = 2500.0  # what one call may run
SLICES, MOST_PACE = 64, 256  # would fit before the next refresh; ratings between slices
RATING_COST, ENTRY_COST, ROW_COST = 1e-4, 0.03, 0.15  # by squared width; for each feature; for each subject
PRODUCT_COST = 0.003  # for each value in a product with the features
MOST_ROUNDS, SETTLED = 10, 0.999  # of `refresh()`; the cosine between two rounds' factors that ends it
