# Prometheus rules for a collector's /metrics. Every collector of one database gives the whole fleet,
# so devices are counted once whichever instances list them.
groups:
  - name: sightcheck
    rules:
      # A collector that does not hear the broker knows nothing of the devices.
      - record: sightcheck:device_state:unmuted
        expr: |
          max by (device, site, state, cause) (
            sightcheck_device_state{state=~"alarm|silent|blind|view|collapsed"}
              unless on (device) sightcheck_device_muted == 1
              and on (job, instance) sightcheck_collector_hearing == 1
          )

      - alert: SightcheckAccuracyAlarm
        expr: count by (site, cause) (sightcheck:device_state:unmuted{state="alarm"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Devices with an accuracy alarm: {{ $value }}"

      # After an outage this wait starts again, which gives devices the time to reconnect.
      - alert: SightcheckDevicesSilent
        expr: count by (site) (sightcheck:device_state:unmuted{state="silent"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Devices silent for longer than they declared: {{ $value }}"

      - alert: SightcheckNoFrames
        expr: count by (site, cause) (sightcheck:device_state:unmuted{state="blind"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Devices that report but get no frames: {{ $value }}"

      - alert: SightcheckViewLost
        expr: count by (site, cause) (sightcheck:device_state:unmuted{state="view"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Cameras that have lost their view: {{ $value }}"

      # The accuracy alarm resolves when its floor is lowered, although nothing has recovered.
      - alert: SightcheckFloorLowered
        expr: |
          count by (site) (
            max by (device, site) (sightcheck_device_accuracy_floor_ratio)
              < max by (device, site) (max_over_time(sightcheck_device_accuracy_floor_ratio[1h]))
              and max by (device, site) (sightcheck_device_accuracy_estimate_ratio)
                < max by (device, site) (max_over_time(sightcheck_device_accuracy_floor_ratio[1h]))
              and on (device) max_over_time(sightcheck:device_state:unmuted{state="alarm"}[1h])
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Devices whose floor was lowered during an alarm, and that are still under the old one: {{ $value }}"

      - alert: SightcheckRareClassCollapsed
        expr: count by (site) (sightcheck:device_state:unmuted{state="collapsed"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Devices that no longer find a rare class: {{ $value }}"

      - alert: SightcheckFleetUnwatched
        expr: absent(sightcheck_collector_hearing == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No collector is up and hears the MQTT broker

      - alert: SightcheckWebhookFailing
        expr: max by (webhook) (sightcheck_collector_waiting_alerts) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Alerts that the webhook has not taken: {{ $value }}"

      - alert: SightcheckReportsDropped
        expr: count by (site) (max by (device, site) (increase(sightcheck_device_dropped_reports_total[1h])) > 0)
        labels:
          severity: warning
        annotations:
          summary: "Devices whose outbox had no room: {{ $value }}"

      # A copy over a slow link can stall for a while.
      - alert: SightcheckBundleRefused
        expr: |
          count by (site, check) (
            max by (device, site, check) (sightcheck_device_bundle_refused)
              unless on (device) sightcheck_device_muted == 1
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Devices that refuse their new bundle: {{ $value }}"
