-- The scalar function, over all pairs, must find no nearer store than the join did.
SELECT customer_id, stores.store
FROM {{ ref("nearest_store") }} AS nearest
JOIN {{ ref("customers") }} AS customers USING (customer_id)
CROSS JOIN {{ ref("stores") }} AS stores
WHERE round(haversine_dist([customers.latitude, customers.longitude], [stores.latitude, stores.longitude]), 1)
    < nearest.kilometres
