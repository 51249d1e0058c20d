"""The HTML report, and the HTTP service. `report` needs no extra; `service` and `demo` need `http`."""
