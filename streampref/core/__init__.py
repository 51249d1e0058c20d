"""Id tables, the event history, the refresher, the state codec and the checks that the models build on."""
