"""What is done with a clustering: profile, rules, SQL, drift, stability and the report."""
