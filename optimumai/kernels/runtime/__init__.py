"""The host's side: the device, `launch`, and an execution of many launches."""
