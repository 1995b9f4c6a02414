"""Every tuned number of the method. None of them bears on the privacy guarantee.

`python -m benchmarks.fit` tries a lower and a higher value of each on the corpus, leaving one data
set out at a time. Evidence is in nats: noise alone has t or more about once in 2 * exp(t) bins.
"""

# Reading a histogram of sizes

# The evidence that the first bin needs, among the thirty of everyday sizes, and how much more
# where the answer rests on it.
USUAL_SIZE, SURER = 9.5, 3.5
# A bin that lies d beyond the clear ones is believed at CLEAR + CLEAR_GROWTH * log(d).
CLEAR, CLEAR_GROWTH = 7.0, 2.7
# With less evidence, by the same formula, it only widens the interval.
SUSPECT, SUSPECT_GROWTH = 2.0, 2.0
# How strongly the first bin after the clear ones is expected to go on from them.
TAIL_PULL = 0.8
# From there on, units fall by TAIL_FALL * (the fall so far) ** TAIL_MEMORY, its log with this sd.
TAIL_FALL, TAIL_MEMORY, TAIL_SCATTER = 0.65, 0.7, 0.2
# A probe must not overrate a tail that it cannot see, so there that log steepens by this a bin.
PROBE_BEND = 0.25
# The sd of such a bin is at least this part of the probe's noise.
PROBE_DOUBT = 0.4
# Real tails have outliers beyond any trend, so an ungrouped total's upper margin is this many
# times the model's. A table allows for them by GIANT instead.
TAIL_ALLOWANCE = 1.5
# A tail's estimate minimises its error divided by the true total to this power.
LEAN = 1.0
# A tail fades out where a bin has fewer units than this.
LAST_UNITS = 0.15
# The upper end allows for this many sds of noise, in units of the last clear size, going unseen.
UNSEEN = 3.2

# Choosing a bound

# The probe looks again, at these multiples of its share, until it sees this many sds of units.
LOOKS, ENOUGH_UNITS = (1, 1.5), 20.0
# The same for the search for a centre, or for the bins of a quantile.
VALUE_LOOKS = (1, 1.5, 2.5)
# L2 / L1 of a large unit before it is measured, its sd, the error to aim for, and the most to pay.
CONCENTRATION, CONCENTRATION_DOUBT, CONCENTRATION_ERROR, CONCENTRATION_SHARE = 0.8, 0.25, 0.03, 0.03
# The tail begins at most this many times the bound.
LONGEST_GAP = 8.0
# A group's error, as a part of its share of the mass that was moved between units.
SYSTEMATIC = 0.45
# Groups differ in size, so d of them weigh in a squared error like d**UNEVEN equal ones.
UNEVEN = 0.6
# The weight of the doubt about the lost total, beside the other errors.
LOSS_DOUBT = 0.3
# Even an empty tail adds an error of this many sds of its noise, at the size where it begins.
EDGE_DOUBT = 1.5
# The rarer sign gets cells of its own above this share of the mass.
RARE_SIGN = 0.1

# Sharing out what was lost

# The part of the largest units' budget that says in which groups they are.
TAIL_TABLE_SHARE = 0.2
# The odds that the large units of one size cluster in some group, and how many times higher
# they are for a population apart from the rest.
CLUSTERED, APART = 0.12, 20.0
# Where smaller units sit counts, for larger ones, like this many units.
LEVEL_MEMORY = 15.0
# Any group may hold one unit of the size that this many units seem to reach, or this part of
# what may have gone unseen.
GIANT_UNITS, GIANT = 0.3, 0.19
# That counts in full for a group with at least one part in this many of the total.
GIANT_GROUPS = 50.0
# The relative sd of the size at which an L2 bound begins to scale a unit.
L2_DOUBT = 0.3

# Means, ranks and distinct counts

# Reweighting biases a mean far less than a sum, so its squared error gets this weight.
WEIGHT_BIAS = 0.15
# But a unit that leaves the table costs a mean this many times what its size suggests.
MEAN_LEAVING = 2.0
# The part of a mean's histograms that goes to the weights.
WEIGHT_SHARE = 0.18
# A group's weight must be this many sds of its noise, or its value is null.
LEAST_WEIGHT = 4.0
# The most that reweighting is taken to move a rank, in sds of one row's.
RANK_DRIFT = 0.3
# The part of a distinct count's budget that goes to the ladder of limits.
LADDER_SHARE = 0.25
