-- Forwards each new object to the modality "wetread", unless it came from there.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if origin["RemoteAet"] ~= "WETREAD" then
    SendToModality(instanceId, "wetread")
  end
end
