"""Id tables, event stores and schedules that both learners build on."""
