"""Every tuned number between a decision and a torque, with its unit and its reason.

The guarantees use none of them. The set-up checks have theirs in `signals/parameters.py`, and what a user may set is
in `ControlSettings`.
"""

# Faults and stalls.
RECOVERY_S = 0.1  # torque stays off this long after a brief fault, so a flickering one counts as lasting
STEADY_S = 1.0  # a program that has polled, or kept real time, for this long is expected to go on
REAL_TIME_SLACK = 0.2  # of the computer's time; a replay from a file runs tens of times faster

# Measuring the motion.
RATE_SMOOTHING_S = 0.04  # about 4 Hz, as the rates that a model learns; heel strikes and an encoder's steps lie above
GYRO_BIAS_S = 10.0  # many strides, so that only a gyro's bias is taken off
REST_S = 0.15  # no stride has every limb below that speed for this long
FALLEN_G = 0.5  # gravity along the trunk at a lean of 60 degrees; squats, sitting down and ladders stay under 45

# Trust.
MEMORY_S = 0.25  # of the forecasts' error and the trunk's lean: a stumble fills it at once, and a heel strike does not
FULL_TRUST_ERROR, NO_TRUST_ERROR = 1.75, 2.1  # times the usual error, which gait seldom passes
OVERSHOOT_WEIGHT = 0.5  # of the error of a joint that outruns its forecast, since the torque still helps it
LARGEST_ERROR = 6.0  # times the usual; no more is remembered, so trust returns 0.7 s after the worst stumble
USUAL_ERROR_S = 8.0  # the usual error begins as the model's on new people, and follows this wearer's over this long
LEAST_USUAL_ERROR = 0.65  # of the model's, or a very steady gait would make any change look like a stumble
FULL_TRUST_MISMATCH, NO_TRUST_MISMATCH = 0.3, 0.5  # squared error over squared motion. Gait has 0.05, a soft strap 1
UNKNOWN_ERROR_DEG_S = 25.0  # for a model that does not know its own

# A limp leg, which is found by fitting a pendulum's equation to each joint's motion.
SLICE_S = 0.045  # motion is kept in slices of at least this length
FITTED_SLICES = 26  # about 1.3 s: a whole swing of a pendulum, and more than one leg's lift in a slow climb
LEAST_SWING_DEG_S = 4.0  # rms. A push of 1 Nm swings a leg faster, and anything slower is lost in a sensor's noise
LIMP_BELOW, ALIVE_ABOVE = 0.03, 0.08  # of the acceleration's square, left unexplained. Real gait leaves about 0.3
MUSCLE_DEG_S2 = 70.0  # noise and friction leave less than this unexplained, and real gait three times as much
SLOWEST_PENDULUM_RAD_S = 2.5  # a leg hangs at about 5 rad/s, and a shank at 7
CLEAR_DAMPING, NO_DAMPING = 0.016, 0.008  # as ratios. A swing that the wearer keeps up fits too, but with no damping
MOTORS_PART = 0.6  # of what the other terms leave unexplained. In a swing that the wearer keeps up, the motor has none
SAME_FITS, SAME_PENDULUM = 8, 0.08  # slices, and drift as a share. No stride looks like one pendulum for 0.4 s

# A profile's curve that works against the wearer, over the last stride.
RESISTING_ABOVE, HELPING_BELOW = 0.75, 0.5  # of the work, done against the motion. Wrong curves have over 0.9

# Every law.
ADJUST_S = 0.6  # for the largest adjustment: half a stride, and so felt as a swell and not as a knock
BLEND_S = 0.15  # for a mode's torque to come or go, and so twice this from one mode's to another's
MODE_SMOOTHING_S = 0.1  # of the modes' probabilities; longer would assist further into a descent
MODE_LEAD_S = 0.08  # a falling one is read this far ahead, which takes back most of that delay
DESCENT_WEIGHT = 2.0  # a descent's probability counts this many times against help: a stray push does most harm there
QUICK_RAMP_S = 0.05  # a ramp this short ends before a turning joint has gathered speed
UNSTATED_DELAY_HEADROOM = 2.0  # with no stated delay, torque is at most this many times what the present asks for

# `follow` and `switch`.
FULL_RATE_DEG_S = 50.0  # `follow` gives tanh(rate / this); a hip extends at least this fast in walking
LEAST_SMOOTHING_S = 0.03  # of `follow`, where the forecast has no time in hand; more would push against the turns
SWINGING_ABOVE = 0.3  # of full torque: a rate of 15 deg/s, about where a phase begins
TURNING_BELOW = 0.2  # of full torque: a forecast this weak shows a turn, and not a direction
PAUSE_S = 0.25  # motion that goes on after this long is a new swing
TREND_S = 0.015  # probabilities jitter from one decision to the next, so they and their trends are read over this long
SWING_END_S = 0.1  # torque by phases is ready to end from this long before the joint is due to turn

# Profiles.
PACE_S = 0.3  # the stride's speed is smoothed over this long
SLOWEST_PERCENT_S, FASTEST_PERCENT_S = 20.0, 250.0  # strides of 5 s and of 0.4 s
SURE_STRIDE, UNSURE_STRIDE = 0.6, 0.3  # a stride's confidence is above 0.9 in walking, and near 0 at rest
