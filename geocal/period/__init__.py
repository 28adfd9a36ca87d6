"""Statistics of a period of stored hours, which the reports and `geocal.aggregate` share."""
