-- Each customer's nearest store. One with no position keeps a row, with no store.
SELECT left_id AS customer_id, right_id AS store, round(dist, 1) AS kilometres
FROM knn_join(
    '{{ ref("customers") }}', customer_id, [latitude, longitude],
    k := 1, other := '{{ ref("stores") }}', other_id := store, measure := 'haversine'
)
