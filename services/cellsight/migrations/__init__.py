"""All that knows how earlier releases stored things, and turns those forms into today's."""
