-- Forwards each new object to the modality "wetread", unless wetread sent it.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if origin["RemoteAet"] ~= "WETREAD" then
    SendToModality(instanceId, "wetread")
  end
end
