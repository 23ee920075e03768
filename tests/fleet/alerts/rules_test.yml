rule_files: [../../../fleet/monitoring/alerts.yml]
tests:
  - name: two collectors and three cameras, one of them muted, give one alert that counts two
    interval: 1m
    input_series:
      - {series: 'sightcheck_collector_hearing{instance="a"}', values: 1x9}
      - {series: 'sightcheck_collector_hearing{instance="b"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="a",device="1",site="n",state="alarm",cause="dark"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="b",device="1",site="n",state="alarm",cause="dark"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="a",device="2",site="n",state="alarm",cause="dark"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="a",device="3",site="n",state="alarm",cause="dark"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="a",device="4",site="n",state="blind",cause="stalled"}', values: 1x9}
      - {series: 'sightcheck_device_state{instance="a",device="5",site="n",state="collapsed"}', values: 1x9}
      - {series: 'sightcheck_device_muted{instance="a",device="2"}', values: 0x9}
      - {series: 'sightcheck_device_muted{instance="a",device="3"}', values: 1x9}
    alert_rule_test:
      - {alertname: SightcheckAccuracyAlarm, eval_time: 1m}
      - alertname: SightcheckAccuracyAlarm
        eval_time: 3m
        exp_alerts:
          - exp_labels: {site: "n", cause: dark, severity: critical}
            exp_annotations: {summary: "Devices with an accuracy alarm: 2"}
      - alertname: SightcheckRareClassCollapsed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {site: "n", severity: critical}
            exp_annotations: {summary: "Devices that no longer find a rare class: 1"}
      - alertname: SightcheckNoFrames
        eval_time: 3m
        exp_alerts:
          - exp_labels: {site: "n", cause: stalled, severity: critical}
            exp_annotations: {summary: "Devices that report but get no frames: 1"}
      - {alertname: SightcheckFleetUnwatched, eval_time: 6m}

  - name: a broker outage is one alert, and only the device that stays away after it is silent
    interval: 1m
    input_series:
      - {series: 'sightcheck_collector_hearing{instance="a"}', values: 0x19 1x10}
      - {series: 'sightcheck_device_state{instance="a",device="back",site="n",state="silent"}', values: 1x22 stale}
      - {series: 'sightcheck_device_state{instance="a",device="gone",site="n",state="silent"}', values: 1x30}
    alert_rule_test:
      - alertname: SightcheckFleetUnwatched
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No collector is up and hears the MQTT broker}
      - {alertname: SightcheckDevicesSilent, eval_time: 19m}
      - {alertname: SightcheckDevicesSilent, eval_time: 22m}
      - alertname: SightcheckDevicesSilent
        eval_time: 26m
        exp_alerts:
          - exp_labels: {site: "n", severity: critical}
            exp_annotations: {summary: "Devices silent for longer than they declared: 1"}

  - name: a stuck webhook and a full outbox warn
    interval: 1m
    input_series:
      - {series: 'sightcheck_collector_waiting_alerts{webhook="Webhook 1"}', values: 3x12}
      - {series: 'sightcheck_device_dropped_reports_total{device="full",site="n"}', values: 0+1x12}
      - {series: 'sightcheck_device_dropped_reports_total{device="was full",site="n"}', values: 7x12}
    alert_rule_test:
      - alertname: SightcheckWebhookFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {webhook: Webhook 1, severity: warning}
            exp_annotations: {summary: "Alerts that the webhook has not taken: 3"}
      - alertname: SightcheckReportsDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {site: "n", severity: warning}
            exp_annotations: {summary: "Devices whose outbox had no room: 1"}

  - name: a refused bundle warns, and a copy that stalled for a while does not
    interval: 1m
    input_series:
      - {series: 'sightcheck_device_bundle_refused{device="bad",site="n",check="probe"}', values: 1x35}
      - {series: 'sightcheck_device_bundle_refused{device="slow",site="n",check="files"}', values: 1x10 stale}
    alert_rule_test:
      - alertname: SightcheckBundleRefused
        eval_time: 31m
        exp_alerts:
          - exp_labels: {site: "n", check: probe, severity: warning}
            exp_annotations: {summary: "Devices that refuse their new bundle: 1"}

  - name: a lost view alerts, and a floor that is lowered in an alarm warns unless the estimate has recovered
    interval: 1m
    input_series:
      - {series: 'sightcheck_collector_hearing{instance="a"}', values: 1x20}
      - {series: 'sightcheck_device_state{instance="a",device="tape",site="n",state="view",cause="covered"}', values: 1x20}
      - {series: 'sightcheck_device_state{instance="a",device="fog",site="n",state="alarm"}', values: 1x5 stale}
      - {series: 'sightcheck_device_state{instance="a",device="mended",site="n",state="alarm"}', values: 1x5 stale}
      - {series: 'sightcheck_device_accuracy_floor_ratio{device="fog",site="n"}', values: 0.84x5 0.32x14}
      - {series: 'sightcheck_device_accuracy_floor_ratio{device="mended",site="n"}', values: 0.84x5 0.8x14}
      - {series: 'sightcheck_device_accuracy_estimate_ratio{device="fog",site="n"}', values: 0.4x20}
      - {series: 'sightcheck_device_accuracy_estimate_ratio{device="mended",site="n"}', values: 0.4x5 0.9x14}
    alert_rule_test:
      - alertname: SightcheckViewLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {site: "n", cause: covered, severity: critical}
            exp_annotations: {summary: "Cameras that have lost their view: 1"}
      - {alertname: SightcheckFloorLowered, eval_time: 5m}
      - alertname: SightcheckFloorLowered
        eval_time: 10m
        exp_alerts:
          - exp_labels: {site: "n", severity: warning}
            exp_annotations: {summary: "Devices whose floor was lowered during an alarm, and that are still under the old one: 1"}
