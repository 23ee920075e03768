"""MQTT connections and HTTP servers, for devices and collectors alike."""
