# From the workspace's root, with PREFECT_API_URL set:
#   uv run prefect work-pool create --type process mcp-actions
#   uv run prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   uv run prefect worker start --pool mcp-actions
#
# With no `pull` step, workers run the flows from this folder. Keep credentials out of
# `job_variables` and `parameters`: Prefect stores both in clear.

deployments:
  - name: hourly
    description: Lists every enabled server, applies compatible changes and reports the rest.
    entrypoint: flows/maintenance.py:refresh_listings
    work_pool: &pool
      name: mcp-actions
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - slug: hourly
        cron: "17 * * * *"

  - name: weekdays
    entrypoint: flows/digest.py:digest
    work_pool: *pool
    schedules:
      - slug: weekdays
        cron: "0 9 * * 1-5"
        timezone: UTC
        active: false # it posts, so you switch it on

  - name: on-demand
    entrypoint: flows/fan_out.py:fan_out
    work_pool: *pool

  - name: on-demand
    entrypoint: flows/clean_up.py:clean_up
    work_pool: *pool
