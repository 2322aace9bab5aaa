"""Times, units, schedules, text and limits, as users write them."""
