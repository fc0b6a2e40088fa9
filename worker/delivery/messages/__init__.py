"""Messages about results, for a worklist: HL7 v2, FHIR and webhooks. They go through the outbox like DICOM objects.

A message's row is queued with its result. Its bytes are composed and stored just before the first attempt, since only
then is it known whether the receiver has an earlier message that this one corrects.
"""
