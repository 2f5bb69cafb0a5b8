"""Which features to try across links.

Linked tables offer thousands of summaries, and far more filters. They are narrowed down on the linked rows of
the sample and the examples. `filters` grows the tests that say which linked rows count, and `shortlist` takes
a few summaries that set the examples apart in different ways. Those and the lookups are then screened like
any derived feature, against the number that were tried.

A filter is grown from all the examples, so its bounds may hug them. The recall of a rule with one can
therefore be a few points too high.
"""
