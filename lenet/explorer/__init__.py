"""The page of `lenet explore`. Python computes every number; the scripts in static/ only draw."""
