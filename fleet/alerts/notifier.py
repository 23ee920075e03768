"""Sending an alert to a chat, mail or paging service, in that service's own form, through Apprise."""

import logging
import re

from sightcheck.fleet.alerts.messages import GOOD_NEWS, for_chat
from sightcheck.fleet.alerts.recipient import LEASE_SECONDS, Recipient
from sightcheck.fleet.bulk import Row
from sightcheck.runtime.common.errors import SightcheckError

HTTP_STATUS = re.compile(r"error=(\d{3})\b")
"""As Apprise's services log a refusal. Its results hold the status nowhere else."""


class Notifier(Recipient):
    def __init__(self, url: str, name: str) -> None:
        from apprise import Apprise, AppriseAsset  # it takes a third of a second

        super().__init__(url, name)
        logging.getLogger("apprise").propagate = False  # its warnings quote parts of the URL
        # Its icons would be fetched from another site, and a redirect would lose the alert without an error.
        asset = AppriseAsset(app_id="sightcheck", image_url_mask="", image_url_logo="", http_redirects=False)
        service = Apprise.instantiate(url, asset=asset)
        if service is None or not service.enabled:
            raise SightcheckError(
                f"{name} is no URL that Apprise can send to: write one such as discord://ID/TOKEN, "
                "or give a plain HTTP address to --webhook."
            )
        self._apprise = Apprise([service], asset=asset)

    def _deliver(self, alert: Row, link: str) -> str | None:
        mood = "success" if alert["kind"] in GOOD_NEWS else "failure"
        text = for_chat(alert, link)
        with self._apprise.notify(text, notify_type=mood, body_format="text", timeout=LEASE_SECONDS / 2) as result:
            if result:
                return None
            statuses = (HTTP_STATUS.search(entry.message) for entry in result.logs())
            return next((f"HTTP {status[1]}" for status in statuses if status), "not sent")
