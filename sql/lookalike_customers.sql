-- Which customers resemble those who upgraded? Examples from a condition, a linked table, a population and a cap.
--   pcquery shell :memory: -f sql/lookalike_customers.sql

-- Made-up customers and their orders. Some of the teams that buy storage have upgraded; nothing is known of
-- the others.
CREATE TABLE orders AS
SELECT
    id,
    md5_number_lower('who' || id) % 8000 + 1 AS customer_id,
    ['seats', 'storage', 'support'][id % 3 + 1] AS product,
    id * 29 % 61 + 5 AS amount
FROM range(1, 40001) AS numbers(id);
ALTER TABLE orders ALTER customer_id TYPE BIGINT;

CREATE TABLE customers AS
SELECT
    id,
    ['solo', 'family', 'team', 'school'][id % 4 + 1] AS plan,
    ['north', 'south', 'east', 'west', 'abroad'][id * 3 % 5 + 1] AS region,
    DATE '2021-01-01' + (id * 17 % 1399)::INTEGER AS joined,
    plan = 'team' AND md5(id::VARCHAR) < '3' AND id IN (
        SELECT customer_id FROM orders WHERE product = 'storage' GROUP BY customer_id HAVING sum(amount) >= 100
    ) AS upgraded
FROM range(1, 8001) AS numbers(id);

-- Without a view, nothing changes. The column that the condition names is not a feature.
-- The link from orders.customer_id to customers.id is found by its name and its values.
SELECT rule, selected, recall, beyond_chance
FROM pcquery.learn('customers', positives_where := 'upgraded', key := 'id', related := true);

-- WHERE is a keyword, so this option's name needs double quotes.
CALL pcquery.learn(
    'customers',
    positives_where := 'upgraded',
    key := 'id',
    links := ['orders.customer_id=customers.id'],
    "where" := 'region <> ''abroad''',
    exclude := ['joined'],
    max_conditions := 3,
    view := 'prospects'
);
SELECT region, count(*) AS to_call FROM prospects WHERE NOT upgraded GROUP BY region ORDER BY region;

-- Try again with another lean, then tidy up.
SELECT rule, selected
FROM pcquery.learn(
    'customers', positives_where := 'upgraded', key := 'id', related := true,
    broad := true, view := 'prospects', replace := true
);
CALL pcquery.drop('prospects');
