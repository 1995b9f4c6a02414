"""Every tuned number of the method. None of them bears on the privacy guarantee.

`python -m benchmarks.fit` tries a lower and a higher value of each on the corpus, leaving one data
set out at a time. Evidence is in nats: noise alone has t or more about once in 2 * exp(t) bins.
"""

# Reading a histogram of sizes

# The evidence needed for the first significant bin if its size is typical (2**-4 to 2**24), and
# the extra evidence needed outside a probe.
USUAL_SIZE, SURER = 9.5, 3.5
# A bin d places past the significant ones needs evidence of CLEAR + CLEAR_GROWTH * log(d).
CLEAR, CLEAR_GROWTH = 7.0, 2.7
# With less evidence, by the same formula, it only widens the interval.
SUSPECT, SUSPECT_GROWTH = 2.0, 2.0
# The weight of the prior that the first bin past the significant ones continues their trend.
TAIL_PULL = 0.8
# Later bins decay by TAIL_FALL * (decay so far) ** TAIL_MEMORY. TAIL_SCATTER is the sd of its log.
TAIL_FALL, TAIL_MEMORY, TAIL_SCATTER = 0.65, 0.7, 0.2
# In a probe, the log of the decay falls by this much per bin, to avoid overestimating the tail.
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
# The upper margin allows for undetected units: this many sds of noise, at the last clear size.
UNSEEN = 3.2

# Choosing a bound

# A probe measures at these multiples of its share, until the unit count exceeds this many sds.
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
# The weight of the lost total's variance, relative to the other errors.
LOSS_DOUBT = 0.3
# Even an empty tail adds an error of this many sds of its noise, at the size where it begins.
EDGE_DOUBT = 1.5
# The rarer sign gets cells of its own above this share of the mass.
RARE_SIGN = 0.1

# Sharing out what was lost

# The share of the tail's budget spent on finding which groups its units are in.
TAIL_TABLE_SHARE = 0.2
# The odds that the large units of one size cluster in some group, and how many times higher
# they are for a population apart from the rest.
CLUSTERED, APART = 0.12, 20.0
# The distribution of smaller units over groups is a prior for larger ones, worth this many units.
LEVEL_MEMORY = 15.0
# The upper margin allows for one outlier in any group. Its size is the larger of the size that
# GIANT_UNITS units reach and GIANT times the tail's upper margin.
GIANT_UNITS, GIANT = 0.3, 0.19
# That allowance applies in full to groups with at least 1 / GIANT_GROUPS of the total.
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
